// Our CRCs against zlib's: a sender and a receiver that share a bug would agree
// with each other.

#include <gtest/gtest.h>
#include <zlib.h>

#include <algorithm>

#include "wire/crc32.h"
#include "wire/icrc.h"
#include "wire/packet_builder.h"

namespace mrc::test {
namespace {

// The InfiniBand recipe, from the inner IP header to the last pad byte.
uint32_t ReferenceIcrc(Bytes packet) {
  const bool ipv4 = packet[0] >> 4 == 4;
  const int udp = ipv4 ? 20 : 40;
  if (!ipv4) packet[0] |= 0x0F;
  for (const int at :
       ipv4 ? std::vector{1, 8, 10, 11} : std::vector{1, 2, 3, 7}) {
    packet[at] = 0xFF;
  }
  for (const int at : {6, 7, 12}) packet[udp + at] = 0xFF;
  packet.insert(packet.begin(), 8, 0xFF);
  return crc32(0, packet.data(), packet.size());
}

TEST(Icrc, MatchesZlibForEveryPadLengthAndEncapsulation) {
  for (const Envelope& envelope : EveryEnvelope()) {
    for (const size_t around : {0, 92, 112, 254, 1022, 4089}) {
      for (size_t size = around; size < around + 8; ++size) {
        SCOPED_TRACE(size);
        const Bytes payload = RandomBytes(size, size);
        const wire::TxFrame frame = BuildFrame(envelope, WriteOf(payload));
        const Bytes bytes = BytesOf(frame);
        const auto icrc = bytes.end() - 4;
        EXPECT_EQ(le32toh(wire::LoadRaw<uint32_t>(&*icrc)),
                  ReferenceIcrc({bytes.begin() + frame.ip_offset, icrc}));
        EXPECT_EQ(Bytes(bytes.begin() + frame.header_size + size, icrc),
                  Bytes(-size & 3, 0));

        wire::Packet parsed;
        ASSERT_EQ(ParseBytes(bytes, parsed), wire::ParseResult::kOk);
        EXPECT_EQ(Bytes(parsed.payload, parsed.payload + parsed.payload_size),
                  payload);
      }
    }
  }
}

TEST(Icrc, MatchesZlibForAPacketOfAnyLength) {
  for (const uint8_t version : {0x45, 0x60}) {
    for (size_t size = version == 0x45 ? 40 : 60; size < 300; ++size) {
      Bytes packet = RandomBytes(size, size);
      packet[0] = version;
      EXPECT_EQ(wire::Icrc(packet.data(), size), ReferenceIcrc(packet)) << size;
    }
  }
}

TEST(Icrc, CatchesEveryFlippedBitFromTheUdpHeaderOnExceptInMaskedBytes) {
  const Bytes payload = RandomBytes(301, 1);
  for (const Envelope& envelope : EveryEnvelope()) {
    const wire::TxFrame frame = BuildFrame(envelope, WriteOf(payload));
    const size_t bth = frame.bth_offset;
    Bytes bytes = BytesOf(frame);
    for (size_t bit = (bth - wire::kUdpSize) * 8; bit < bytes.size() * 8;
         ++bit) {
      const size_t at = bit / 8;
      const bool masked = at == bth - 2 || at == bth - 1 || at == bth + 4;
      bytes[at] ^= 1 << bit % 8;
      wire::Packet parsed;
      ASSERT_EQ(ParseBytes(bytes, parsed) == wire::ParseResult::kOk, masked)
          << "byte " << at;
      bytes[at] ^= 1 << bit % 8;
    }
  }
}

TEST(CopyCrcKernels, CopyExactlyAndMatchZlibAtAnySizeAndAlignment) {
  constexpr size_t kMargin = 128;
  std::vector<size_t> sizes = {4095, 4096, 4097, 8192, 9000};
  for (size_t size = 0; size <= 1100; ++size) sizes.push_back(size);
  const Bytes source = RandomBytes(9000 + kMargin, 2);
  auto kernels = wire::CopyCrcKernels();
  kernels.push_back({"chosen", wire::CopyAndCrc32});

  Random random(3);
  for (const wire::CopyCrcKernel& kernel : kernels) {
    for (const size_t size : sizes) {
      for (int round = 0; round < 8; ++round) {
        const uint8_t* from = source.data() + random.Below(64);
        const size_t offset = 1 + random.Below(64);
        const auto start =
            round == 0 ? 0 : static_cast<uint32_t>(random.Next());
        Bytes out(size + kMargin, 0xEE);
        Bytes expected = out;
        std::copy_n(from, size, &expected[offset]);
        ASSERT_EQ(kernel.run(start, &out[offset], from, size),
                  crc32(start, from, size))
            << kernel.name << " at size " << size;
        ASSERT_EQ(out, expected) << kernel.name << " at size " << size;
      }
    }
  }
}

TEST(CopyCrcKernels, CopyAPrefixOnTheSideAndMatchZlib) {
  constexpr size_t kMargin = 128;
  constexpr size_t kSizes[] = {0,   1,   63,  64,   255,  256,  257, 320,
                               511, 512, 960, 1024, 4032, 4096, 4116};
  const Bytes source = RandomBytes(5000, 2), summed = RandomBytes(5000, 4);
  Random random(3);
  for (const wire::CopyCrcKernel& kernel : wire::CopyCrcKernels()) {
    for (const size_t size : kSizes) {
      for (const size_t copy_size : kSizes) {
        SCOPED_TRACE(testing::Message()
                     << kernel.name << ' ' << size << ' ' << copy_size);
        const uint8_t* data = summed.data() + random.Below(64);
        const uint8_t* from = source.data() + random.Below(64);
        const size_t offset = 1 + random.Below(64);
        const auto start = static_cast<uint32_t>(random.Next());
        Bytes out(copy_size + kMargin, 0xEE);
        Bytes expected = out;
        wire::SideCopy side{&out[offset], from, copy_size};
        ASSERT_EQ(kernel.run_beside(start, data, size, side),
                  crc32(start, data, size));

        ASSERT_LE(side.size, copy_size);
        const size_t done = copy_size - side.size;
        EXPECT_EQ(side.to, &out[offset + done]);
        EXPECT_EQ(side.from, from + done);
        std::copy_n(from, done, &expected[offset]);
        ASSERT_EQ(out, expected);
        if (std::string_view(kernel.name).starts_with("fused")) {
          EXPECT_GE(done, std::min(size, copy_size) / 256 * 256);
        }
      }
    }
  }
}

}  // namespace
}  // namespace mrc::test
