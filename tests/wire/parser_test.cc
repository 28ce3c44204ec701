#include "wire/parser.h"

#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "wire/icrc.h"
#include "wire/packet_builder.h"

namespace mrc::test {
namespace {

using wire::Opcode;
using wire::ParseResult;
using wire::Tunnel;

struct Kind {
  Opcode opcode;
  int udp_length;  // Without timestamp or payload (Table 6-2).
};
constexpr Kind kKinds[] = {{Opcode::kWriteFirst, 44},
                           {Opcode::kWriteMiddle, 44},
                           {Opcode::kWriteLast, 44},
                           {Opcode::kWriteLastImm, 48},
                           {Opcode::kWriteOnly, 44},
                           {Opcode::kWriteOnlyImm, 48},
                           {Opcode::kAck, 28},
                           {Opcode::kEndpointRequest, 40},
                           {Opcode::kEndpointResponse, 60},
                           {Opcode::kSack, 60},
                           {Opcode::kNack, 44},
                           {Opcode::kProbe, 40}};

const Bytes& Payload() {
  static const Bytes payload = RandomBytes(256, 1);
  return payload;
}

// With a different value in every field.
wire::Packet Sample(Opcode opcode, bool stamped = false) {
  wire::Packet packet = IsWrite(opcode) ? WriteOf(Payload()) : wire::Packet{};
  packet.bth = {.opcode = opcode,
                .dest_qpn = Qpn(0x123456),
                .has_timestamp = stamped && IsWrite(opcode),
                .psn = Psn(0xABCDEF)};
  const wire::Timestamp stamp{0x4321, true};
  packet.write = {1, 2, stamp, 0x1122334455667788, 3, 4, 5};
  packet.aeth = {wire::Syndrome::kInvalidRequest, Msn(6)};
  packet.sack = {wire::PathMark::kBad,
                 true,
                 -7,
                 8,
                 9,
                 10,
                 Psn(11),
                 12,
                 -13,
                 14,
                 15,
                 16,
                 true,
                 17,
                 ByteUnits(18)};
  packet.nack = {wire::NackReason::kNoBitmap, 19, 20, 21, Psn(22), 23};
  packet.probe = {24, 25, 26, stamp};
  packet.endpoint_request = {wire::EndpointOp::kEvProbe, 27, stamp};
  packet.endpoint_response = {wire::EndpointOp::kEvProbe, 28};
  return packet;
}

ParseResult ResultOf(const Bytes& bytes,
                     const wire::ParseOptions& options = {}) {
  wire::Packet packet;
  return ParseBytes(bytes, packet, options);
}

wire::TxFrame PlainFrame(Opcode opcode, bool ipv4 = false) {
  return BuildFrame(EnvelopeOf(ipv4, Tunnel::kNone), Sample(opcode));
}

TEST(Parse, ReadsEveryOpcodeInEveryEncapsulation) {
  for (const Envelope& envelope : EveryEnvelope()) {
    for (const auto& [opcode, udp_length] : kKinds) {
      for (const bool stamped : {false, true}) {
        SCOPED_TRACE(static_cast<int>(opcode));
        const wire::Packet sent = Sample(opcode, stamped);
        const Bytes bytes = BytesOf(BuildFrame(envelope, sent));
        wire::Packet got;
        ASSERT_EQ(ParseBytes(bytes, got), ParseResult::kOk);
        EXPECT_EQ(BytesOf(BuildFrame(envelope, got)), bytes);
        EXPECT_EQ(got.udp_length,
                  udp_length + 4 * sent.bth.has_timestamp + sent.payload_size);
        EXPECT_EQ(got.source, envelope.addresses.source);
        EXPECT_EQ(got.destination, envelope.addresses.destination);
        EXPECT_EQ(got.udp_port, envelope.ev.udp_port);
        EXPECT_EQ(got.flow_label,
                  got.source.is_v4() ? 0 : envelope.ev.flow_label);
        EXPECT_EQ(wire::PeekDestQpn(bytes.data(), bytes.size()),
                  sent.bth.dest_qpn);
      }
    }
  }
}

TEST(Parse, CountsAFullWriteAs4180NominalBytesInAnyEncapsulation) {
  const Bytes payload(4096);
  for (const Envelope& envelope : EveryEnvelope()) {
    wire::Packet got;
    ASSERT_EQ(ParseBytes(BytesOf(BuildFrame(envelope, WriteOf(payload))), got),
              ParseResult::kOk);
    EXPECT_EQ(got.nominal_size(), 4180U);
  }
}

TEST(Parse, SkipsAVlanTagAndTrailingEthernetPadding) {
  for (const Envelope& envelope : EveryEnvelope()) {
    const Bytes plain =
        BytesOf(BuildFrame(envelope, Sample(Opcode::kWriteOnly)));
    Bytes bytes = plain;
    bytes.insert(bytes.begin() + 12, {0x81, 0x00, 0x60, 0x07});
    bytes.resize(bytes.size() + 7);
    wire::Packet got;
    ASSERT_EQ(ParseBytes(bytes, got), ParseResult::kOk);
    EXPECT_EQ(BytesOf(BuildFrame(envelope, got)), plain);
  }
}

// IPv6 in SRv6 has a quicker way through the parser, unless it has a tag.
TEST(Parse, JudgesAFrameAlikeWithAndWithoutAVlanTag) {
  const wire::TxFrame frame =
      BuildFrame(EnvelopeOf(false, Tunnel::kSrv6), Sample(Opcode::kWriteOnly));
  const Bytes intact = BytesOf(frame);
  for (size_t bit = size_t{12} * 8; bit < size_t{frame.header_size} * 8;
       ++bit) {
    Bytes plain = intact;
    plain[bit / 8] ^= 1 << bit % 8;
    Bytes tagged = plain;
    tagged.insert(tagged.begin() + 12, {0x81, 0x00, 0x60, 0x07});
    wire::Packet quick;
    wire::Packet general;
    const ParseResult result = ParseBytes(plain, quick);
    ASSERT_EQ(result, ParseBytes(tagged, general)) << "byte " << bit / 8;
    if (result != ParseResult::kOk) continue;
    EXPECT_EQ(quick.congested, general.congested);
    EXPECT_EQ(quick.trim, general.trim);
    EXPECT_EQ(quick.flow_label, general.flow_label);
  }
}

TEST(Parse, AcceptsAPacketThatTheLastSwitchDecapsulated) {
  const wire::TxFrame frame = BuildFrame(
      EnvelopeOf(false, Tunnel::kSrv6WithSrh), Sample(Opcode::kSack));
  Bytes bytes = BytesOf(frame);
  bytes.erase(bytes.begin() + wire::kEthernetSize,
              bytes.begin() + frame.ip_offset);
  EXPECT_EQ(ResultOf(bytes), ParseResult::kOk);
}

TEST(Parse, RefusesAPacketWithSegmentsLeft) {
  Envelope envelope = EnvelopeOf(false, Tunnel::kSrv6WithSrh);
  envelope.ev.more_usids = envelope.ev.usids;
  EXPECT_EQ(ResultOf(BytesOf(BuildFrame(envelope, Sample(Opcode::kAck)))),
            ParseResult::kMalformed);
}

TEST(Parse, TakesATrimmedPacketThatEndsAfterTheBthOrTheTimestamp) {
  const wire::DscpMap dscp;
  for (Envelope envelope : EveryEnvelope()) {
    for (const bool last_hop : {false, true}) {
      envelope.traffic_class = wire::TrafficClass::Of(
          last_hop ? dscp.trimmed_last_hop : dscp.trimmed, wire::Ecn::kCapable);
      const wire::TxFrame frame =
          BuildFrame(envelope, Sample(Opcode::kWriteFirst, true));
      for (const size_t kept : {0, 7, 8, 100}) {
        Bytes bytes = BytesOf(frame);
        bytes.resize(frame.bth_offset + wire::Bth::kSize + kept);
        wire::Packet got;
        ASSERT_EQ(ParseBytes(bytes, got), ParseResult::kOk);
        EXPECT_EQ(got.trim,
                  last_hop ? wire::Trim::kLastHop : wire::Trim::kInFabric);
        EXPECT_EQ(got.bth.psn, Psn(0xABCDEF));
        EXPECT_EQ(got.udp_length, 48 + 256);
        EXPECT_EQ(got.write.timestamp.has_value(), kept >= 8);
      }
    }
  }
}

TEST(Parse, NeedsOnlyTheHeadersOfAFrameWhosePayloadIsAbsent) {
  const wire::TxFrame frame = PlainFrame(Opcode::kWriteOnly);
  const Bytes headers(frame.header, frame.header + frame.header_size);
  wire::Packet got;
  ASSERT_EQ(Parse({headers.data(), static_cast<uint32_t>(frame.size()),
                   PlaneId(3), true},
                  {}, got),
            ParseResult::kOk);
  EXPECT_EQ(got.payload, nullptr);
  EXPECT_EQ(got.payload_size, 256U);
  EXPECT_EQ(got.plane, PlaneId(3));
}

TEST(Parse, ListensOnlyOnItsPorts) {
  const Bytes bytes = BytesOf(PlainFrame(Opcode::kAck));
  EXPECT_EQ(ResultOf(bytes, {.udp_port = 1, .other_udp_port = 4971}),
            ParseResult::kOk);
  EXPECT_EQ(ResultOf(bytes, {.udp_port = 1, .other_udp_port = 1}),
            ParseResult::kNotMrc);
}

// Each frame is changed before it gets its ICRC, so that only the field is
// wrong.
TEST(Parse, ClassifiesEachWrongField) {
  const auto changed = [](Opcode opcode, bool ipv4, int at, uint8_t value) {
    wire::TxFrame frame = PlainFrame(opcode, ipv4);
    frame.header[at] = value;
    return ResultOf(BytesOf(frame));
  };
  constexpr int kIp = 14, kUdp = 54, kBth = 62;
  EXPECT_EQ(changed(Opcode::kAck, true, 13, 0x06), ParseResult::kNotMrc)
      << "ARP";
  EXPECT_EQ(changed(Opcode::kAck, true, kIp, 0x46), ParseResult::kNotMrc)
      << "options";
  EXPECT_EQ(changed(Opcode::kAck, true, kIp + 6, 0x20), ParseResult::kNotMrc)
      << "fragment";
  EXPECT_EQ(changed(Opcode::kAck, true, kIp + 8, 1), ParseResult::kMalformed)
      << "checksum";
  EXPECT_EQ(changed(Opcode::kAck, false, kIp + 6, 6), ParseResult::kNotMrc)
      << "TCP";
  EXPECT_EQ(changed(Opcode::kAck, false, kIp + 5, 32), ParseResult::kMalformed)
      << "IP length";
  EXPECT_EQ(changed(Opcode::kNack, false, kUdp + 5, 48),
            ParseResult::kMalformed)
      << "UDP length";
  EXPECT_EQ(changed(Opcode::kAck, false, kBth, 0x11), ParseResult::kNotMrc)
      << "RC opcode";
  EXPECT_EQ(changed(Opcode::kAck, false, kBth, 0xDC), ParseResult::kMalformed)
      << "short SACK";
  EXPECT_EQ(changed(Opcode::kAck, false, kBth, 0xCA), ParseResult::kMalformed)
      << "short Write";
  EXPECT_EQ(changed(Opcode::kAck, false, kBth + 1, 1), ParseResult::kMalformed)
      << "version";
  EXPECT_EQ(changed(Opcode::kAck, false, kBth + 1, 0x10), ParseResult::kOk)
      << "pad, which Table 7-11 says to ignore";
  EXPECT_EQ(changed(Opcode::kAck, false, kBth + 8, 0x10), ParseResult::kOk)
      << "ts, which means nothing in a reply";
  EXPECT_EQ(changed(Opcode::kAck, false, kBth, 0xC4), ParseResult::kOk)
      << "for the responder to refuse";
  EXPECT_EQ(changed(Opcode::kSack, false, kBth + 12, 0xFF), ParseResult::kOk)
      << "reserved bits";
}

// Parses bytes that end where an unreadable page begins.
class ParseHostileBytes : public testing::Test {
 protected:
  void SetUp() override {
    void* pages = mmap(nullptr, 2 * page_, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ASSERT_NE(pages, MAP_FAILED);
    end_ = static_cast<uint8_t*>(pages) + page_;
    ASSERT_EQ(mprotect(end_, page_, PROT_NONE), 0);
  }
  void TearDown() override {
    if (end_ != nullptr) munmap(end_ - page_, 2 * page_);
  }

  bool Accepts(const Bytes& bytes, size_t size) {
    uint8_t* data = end_ - size;
    std::copy_n(bytes.begin(), size, data);
    wire::PeekDestQpn(data, size);
    wire::Packet packet;
    if (Parse({data, static_cast<uint32_t>(size)}, {}, packet) !=
        ParseResult::kOk)
      return false;
    if (packet.payload != nullptr) {
      EXPECT_GE(packet.payload, data);
      EXPECT_LE(packet.payload + packet.payload_size, end_);
    }
    return true;
  }

 private:
  const size_t page_ = sysconf(_SC_PAGESIZE);
  uint8_t* end_ = nullptr;
};

TEST_F(ParseHostileBytes, RefusesEveryTruncation) {
  for (const Envelope& envelope : EveryEnvelope()) {
    for (const Kind& kind : kKinds) {
      const Bytes bytes =
          BytesOf(BuildFrame(envelope, Sample(kind.opcode, true)));
      for (size_t size = 0; size <= bytes.size(); ++size) {
        ASSERT_EQ(Accepts(bytes, size), size == bytes.size());
      }
    }
  }
}

TEST_F(ParseHostileBytes, RefusesRandomBytes) {
  for (int seed = 0; seed < 20000; ++seed) {
    Bytes bytes = RandomBytes(300, seed);
    wire::Store16(&bytes[12],
                  seed % 2 == 0 ? wire::kEtherTypeIpv6 : wire::kEtherTypeIpv4);
    ASSERT_FALSE(Accepts(bytes, seed % 301));
  }
}

TEST_F(ParseHostileBytes, StaysInsideDamagedHeadersThatHaveAValidIcrc) {
  const std::vector<Envelope> envelopes = EveryEnvelope();
  Random random(1);
  int accepted = 0;
  for (int round = 0; round < 50000; ++round) {
    wire::TxFrame frame = BuildFrame(
        envelopes[random.Below(envelopes.size())],
        Sample(kKinds[random.Below(std::size(kKinds))].opcode, true));
    Bytes bytes = BytesOf(frame);
    for (uint32_t left = 1 + random.Below(3); left > 0; --left) {
      bytes[random.Below(frame.header_size)] =
          static_cast<uint8_t>(random.Next());
    }
    const size_t icrc = bytes.size() - wire::kIcrcSize;
    if (icrc >=
        frame.ip_offset + wire::kIpv6Size + wire::kUdpSize + wire::Bth::kSize) {
      wire::StoreRaw<uint32_t>(
          &bytes[icrc],
          htole32(wire::Icrc(&bytes[frame.ip_offset], icrc - frame.ip_offset)));
    }
    accepted += Accepts(bytes, bytes.size());
    Accepts(bytes, random.Below(bytes.size()));
  }
  EXPECT_GT(accepted, 10000) << "too few reach the last checks";
}

}  // namespace
}  // namespace mrc::test
