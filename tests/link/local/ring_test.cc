#include "link/local/ring.h"

#include <gtest/gtest.h>

#include "base/error.h"
#include "wire/packet_builder.h"

namespace mrc::test {
namespace {

struct Ring {
  void Write(size_t payload_size) {
    const Bytes payload = RandomBytes(payload_size, 1);
    ASSERT_TRUE(writer.Append(
        BuildFrame(EnvelopeOf(false, wire::Tunnel::kSrv6), WriteOf(payload))));
  }
  size_t Read() {
    reader.Refresh();
    return reader.Read(frames);
  }

  uint32_t capacity = RingHeader::kMostCapacity;
  Descriptor file = RingMemory::CreateFile(capacity).value();
  RingWriter writer = RingWriter::Map(file).value();
  RingReader reader = RingReader::Map(file).value();
  RingMemory memory = RingMemory::Map(file).value();
  wire::RxFrame frames[4] = {};
};

TEST(Ring, ShowsFramesOnlyOncePublished) {
  Ring ring;
  ring.Write(1);
  ring.Write(2);
  EXPECT_EQ(ring.Read(), 0);
  ring.writer.Publish();
  EXPECT_EQ(ring.Read(), 2);
}

TEST(Ring, StartsLargePayloadsOnACacheLine) {
  Ring ring;
  ring.Write(257);
  ring.Write(4096);
  ring.writer.Publish();
  ASSERT_EQ(ring.Read(), 2);
  for (const wire::RxFrame& frame : std::span(ring.frames).first(2)) {
    wire::Packet packet;
    ASSERT_EQ(wire::Parse(frame, {}, packet), wire::ParseResult::kOk);
    EXPECT_EQ(reinterpret_cast<uintptr_t>(packet.payload) % 64, 0);
  }
}

TEST(Ring, CarriesOnWhenItsByteCountWraps) {
  Ring ring;
  const Bytes payload = RandomBytes(4096, 1);
  const wire::TxFrame frame =
      BuildFrame(EnvelopeOf(false, wire::Tunnel::kSrv6), WriteOf(payload));
  for (uint64_t sent = 0; sent <= UINT32_MAX; sent += frame.size()) {
    ASSERT_TRUE(ring.writer.Append(frame));
    ring.writer.Publish();
    ASSERT_EQ(ring.Read(), 1);
    ring.reader.Release();
  }
  const wire::RxFrame& last = ring.frames[0];
  EXPECT_EQ(Bytes(last.data, last.data + last.size), BytesOf(frame));
}

TEST(Ring, OfEveryCapacityKeepsFramesIntactWhenFull) {
  for (uint32_t capacity = RingHeader::kLeastCapacity;
       capacity <= RingHeader::kMostCapacity; capacity *= 2) {
    Ring ring{capacity};
    for (const size_t size : {4096, 0, 1001, 4096}) {
      const Bytes payload = RandomBytes(size, size);
      const wire::TxFrame frame =
          BuildFrame(EnvelopeOf(false, wire::Tunnel::kSrv6), WriteOf(payload));
      const Bytes expected = BytesOf(frame);
      size_t held = 0;
      while (ring.writer.Append(frame)) ++held;
      ring.writer.Publish();
      EXPECT_GT(held * frame.size(), capacity / 2);
      while (const size_t count = ring.Read()) {
        for (const wire::RxFrame& got : std::span(ring.frames).first(count)) {
          ASSERT_TRUE(Bytes(got.data, got.data + got.size) == expected);
        }
        held -= count;
      }
      EXPECT_EQ(held, 0);
      EXPECT_FALSE(ring.writer.drained());
      ring.reader.Release();
      EXPECT_TRUE(ring.writer.drained());
    }
  }
}

TEST(Ring, StopsAtAnEntryThatNoWriterWrites) {
  const RingHeader::Entry bad[] = {{0, 0, 0},
                                   {wire::kMaxFrameSize + 1, 0, 0},
                                   {100, 64, 0},
                                   {100, 0, kMaxPlanes}};
  for (const RingHeader::Entry& entry : bad) {
    Ring ring;
    for (int i = 0; i < 3; ++i) ring.Write(4096);
    ring.writer.Publish();
    ring.memory.entry(1) = entry;
    EXPECT_EQ(ring.Read(), 1);
    EXPECT_TRUE(ring.reader.broken());
    EXPECT_EQ(ring.Read(), 0);
  }
}

TEST(Ring, StopsAtAFrameThatRunsPastWhatWasPublished) {
  Ring ring;
  ring.Write(8);
  ring.writer.Publish();
  ring.memory.entry(0) = {4000, 0, 0};
  EXPECT_EQ(ring.Read(), 0);
  EXPECT_TRUE(ring.reader.broken());
}

TEST(Ring, RefusesAFileThatCouldShrink) {
  const Descriptor file(memfd_create("unsealed", MFD_ALLOW_SEALING));
  ASSERT_EQ(ftruncate(file.get(), lseek(Ring().file.get(), 0, SEEK_END)), 0);
  EXPECT_EQ(ErrnoOf(RingReader::Map(file).status()), EPROTO);
}

}  // namespace
}  // namespace mrc::test
