// A queue of frames in shared memory, with one writer and one reader.

#ifndef MRC_LINK_LOCAL_RING_H_
#define MRC_LINK_LOCAL_RING_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "link/local/ring_witness.h"
#include "os/descriptor.h"
#include "wire/frame.h"

namespace mrc {

// The start of what the two processes share. An entry for each line of the
// capacity follows, and then the records. All zeros is an empty ring.
struct RingHeader {
  // A capacity, in bytes of records, is a power of two in this range.
  static constexpr uint32_t kLeastCapacity = 16 << 10;
  static constexpr uint32_t kMostCapacity = 2 << 20;
  static constexpr uint32_t kLine = 64;
  // Some CPUs fetch cache lines in pairs.
  static constexpr uint32_t kApart = 2 * kLine;

  // Describes one record. Entries are kept apart from the records so that the
  // reader finds a batch without a chain of cache misses.
  struct alignas(4) Entry {
    // The record's size, in whole lines.
    uint32_t extent() const { return (lead + size + kLine - 1) & -kLine; }

    uint16_t size;  // Of the frame.
    uint8_t lead;   // Unused bytes in front of the frame.
    uint8_t plane;
  };
  // Running totals, which wrap.
  struct alignas(8) Position {
    uint32_t entries;
    uint32_t bytes;
  };

  alignas(kApart) std::atomic<Position> written;
  alignas(kApart) std::atomic<uint32_t> bytes_released;
  alignas(kApart) std::atomic<bool> closed;

  static_assert(std::atomic<Position>::is_always_lock_free);
};

// One end's mapping of a ring.
class RingMemory {
 public:
  // Makes the file, with all its pages. It is sealed, so neither end can shrink
  // it under the other.
  static absl::StatusOr<Descriptor> CreateFile(uint32_t capacity);
  // Fails with EPROTO for a file that CreateFile did not make.
  static absl::StatusOr<RingMemory> Map(const Descriptor& file);

  // Null once it has been moved from.
  RingHeader* header() const { return header_.get(); }
  uint32_t capacity() const { return capacity_; }
  // These two take running totals. A record takes a line at least, so the bytes
  // run out before the entries.
  std::atomic<RingHeader::Entry>& entry(uint32_t number) const {
    return reinterpret_cast<std::atomic<RingHeader::Entry>*>(
        header() + 1)[number & (capacity_ / RingHeader::kLine - 1)];
  }
  // A record that starts near the end runs on into some slack, and the bytes
  // that it would have had at the front go unused. So no frame is ever split.
  uint8_t* record(uint32_t bytes) const {
    return records_ + (bytes & (capacity_ - 1));
  }
  // Frees all but the header's page, for both ends.
  void Discard() const;

 private:
  struct Unmap {
    void operator()(RingHeader* header) const { munmap(header, size); }
    size_t size;
  };

  RingMemory(void* start, uint32_t capacity);

  std::unique_ptr<RingHeader, Unmap> header_;
  uint8_t* records_;
  uint32_t capacity_;
};

class RingWriter {
 public:
  static absl::StatusOr<RingWriter> Map(const Descriptor& file);

  RingWriter(RingWriter&&) = default;
  ~RingWriter();

  // False if the ring is full. The reader sees nothing before Publish.
  bool Append(const wire::TxFrame& frame) {
    const RingHeader::Entry entry = {
        .size = static_cast<uint16_t>(frame.size()),
        .lead = static_cast<uint8_t>(frame.payload_size < kAlignFrom
                                         ? 0
                                         : -frame.header_size & kLineMask),
        .plane = static_cast<uint8_t>(frame.plane.index())};
    const uint32_t end = at_.bytes + entry.extent();
    if (end - released_ > capacity()) {
      released_ =
          memory_.header()->bytes_released.load(std::memory_order_acquire);
      if (end - released_ > capacity()) return false;
    }
    if (entry.extent() <= kClaimAhead) Claim(end, entry.extent());
    memory_.entry(at_.entries).store(entry, std::memory_order_relaxed);
    wire::Serialize(frame, memory_.record(at_.bytes) + entry.lead);
    at_ = {at_.entries + 1, end};
    return true;
  }
  void Publish() {
    witness_.BeforeRelease();
    memory_.header()->written.store(at_, std::memory_order_release);
  }

  uint32_t capacity() const { return memory_.capacity(); }
  uint32_t frames_written() const { return at_.entries; }
  // Whether the reader has finished with every frame.
  bool drained() const {
    return memory_.header()->bytes_released.load(std::memory_order_acquire) ==
           at_.bytes;
  }

 private:
  // Payloads of this size or more start on a cache line, for the vector code at
  // both ends. Smaller frames gain more from touching fewer lines.
  static constexpr uint32_t kAlignFrom = 256;
  static constexpr uint32_t kLineMask = RingHeader::kLine - 1;

  static constexpr uint32_t kClaimAhead = 16 * RingHeader::kLine;

  // Takes from the reader's cache the lines of a later frame of this size, so
  // that its stores need not wait for them one after another.
  void Claim(uint32_t end, uint32_t size) const {
    for (uint32_t at = end + kClaimAhead - size; at != end + kClaimAhead;
         at += RingHeader::kLine) {
      const uint8_t* line = memory_.record(at);
#if defined(__x86_64__)
      asm("prefetchw %0" : : "m"(*line));  // GCC would give a plain prefetch.
#else
      __builtin_prefetch(line, 1);
#endif
    }
  }

  RingWriter(RingMemory memory, const Descriptor& file)
      : memory_(std::move(memory)), witness_(file) {}

  RingMemory memory_;
  [[no_unique_address]] RingWitness witness_;
  RingHeader::Position at_{};
  uint32_t released_ = 0;  // As last read.
};

// Whatever the memory holds, the frames that it returns lie within the ring.
class RingReader {
 public:
  // Fails as RingMemory::Map does.
  static absl::StatusOr<RingReader> Map(const Descriptor& file);

  // Learns what the writer has published, and returns the bytes now unread.
  uint32_t Refresh() {
    if (broken_) return 0;
    written_ = memory_.header()->written.load(std::memory_order_acquire);
    witness_.AfterAcquire();
    return written_.bytes - at_.bytes;
  }
  // Fills the front of `frames` with those known at the last Refresh, and
  // returns how many. They stay readable until Release.
  size_t Read(std::span<wire::RxFrame> frames);
  void Release() {
    memory_.header()->bytes_released.store(at_.bytes,
                                           std::memory_order_release);
  }

  uint32_t frames_read() const { return at_.entries; }
  // The writer has gone, though frames may remain.
  bool closed() const {
    return memory_.header()->closed.load(std::memory_order_acquire);
  }
  // The ring held something that no writer writes, and yields no more.
  bool broken() const { return broken_; }

 private:
  RingReader(RingMemory memory, const Descriptor& file)
      : memory_(std::move(memory)), witness_(file) {}

  RingMemory memory_;
  [[no_unique_address]] RingWitness witness_;
  RingHeader::Position at_{};
  RingHeader::Position written_{};
  bool broken_ = false;
};

}  // namespace mrc

#endif  // MRC_LINK_LOCAL_RING_H_
