#include "link/local/ring.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <bit>
#include <cerrno>

#include "base/error.h"

namespace mrc {
namespace {
constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

size_t RecordsOffset(uint32_t capacity) {
  return sizeof(RingHeader) +
         capacity / RingHeader::kLine * sizeof(RingHeader::Entry);
}

size_t FileSize(uint32_t capacity) {
  constexpr size_t kSlack =
      (RingHeader::kLine + wire::kMaxFrameSize + RingHeader::kApart - 1) /
      RingHeader::kApart * RingHeader::kApart;
  return RecordsOffset(capacity) + capacity + kSlack;
}

}  // namespace

absl::StatusOr<Descriptor> RingMemory::CreateFile(uint32_t capacity) {
  Descriptor file(memfd_create("mrc-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  // With a sparse file, a lack of memory could be a SIGBUS later on.
  if (!file.valid() ||
      fallocate(file.get(), 0, 0, static_cast<off_t>(FileSize(capacity))) !=
          0 ||
      fcntl(file.get(), F_ADD_SEALS, kSeals) != 0) {
    return SystemError("cannot create a ring");
  }
  return file;
}

absl::StatusOr<RingMemory> RingMemory::Map(const Descriptor& file) {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  struct stat status {};
  const bool sealed = seals >= 0 && (seals & kSeals) == kSeals &&
                      fstat(file.get(), &status) == 0;
  const auto size = static_cast<size_t>(status.st_size);
  const auto capacity = static_cast<uint32_t>(std::bit_floor(size));
  if (!sealed || capacity < RingHeader::kLeastCapacity ||
      capacity > RingHeader::kMostCapacity || size != FileSize(capacity)) {
    return Error(EPROTO,
                 "a host sent something that is not a ring; use one version of "
                 "libmrc in each MRC_RUNTIME_DIR");
  }
  void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                     MAP_SHARED | MAP_POPULATE, file.get(), 0);
  if (start == MAP_FAILED) return SystemError("cannot map a ring");
  return RingMemory(start, capacity);
}

RingMemory::RingMemory(void* start, uint32_t capacity)
    : header_(static_cast<RingHeader*>(start), {FileSize(capacity)}),
      records_(static_cast<uint8_t*>(start) + RecordsOffset(capacity)),
      capacity_(capacity) {}

void RingMemory::Discard() const {
  const size_t page = getpagesize();
  const size_t size = FileSize(capacity_);
  if (size <= page) return;
  madvise(reinterpret_cast<uint8_t*>(header()) + page, size - page,
          MADV_REMOVE);
}

absl::StatusOr<RingWriter> RingWriter::Map(const Descriptor& file) {
  absl::StatusOr<RingMemory> memory = RingMemory::Map(file);
  if (!memory.ok()) return memory.status();
  return RingWriter(*std::move(memory), file);
}

RingWriter::~RingWriter() {
  if (memory_.header() == nullptr) return;
  // The reader may take a while to notice.
  if (drained()) memory_.Discard();
  memory_.header()->closed.store(true, std::memory_order_release);
}

absl::StatusOr<RingReader> RingReader::Map(const Descriptor& file) {
  absl::StatusOr<RingMemory> memory = RingMemory::Map(file);
  if (!memory.ok()) return memory.status();
  return RingReader(*std::move(memory), file);
}

size_t RingReader::Read(std::span<wire::RxFrame> frames) {
  if (broken_) return 0;
  RingHeader::Position at = at_;
  const RingHeader::Position written = written_;
  size_t count = 0;
  for (; count < frames.size() && at.bytes != written.bytes; ++count) {
    const uint8_t* record = memory_.record(at.bytes);
    // The headers, which another core wrote.
    for (size_t line = 0; line < 3; ++line) {
      __builtin_prefetch(record + line * RingHeader::kLine);
    }
    const RingHeader::Entry entry =
        memory_.entry(at.entries).load(std::memory_order_relaxed);
    if (at.entries == written.entries || entry.size == 0 ||
        entry.size > wire::kMaxFrameSize || entry.lead >= RingHeader::kLine ||
        entry.plane >= kMaxPlanes ||
        entry.extent() > written.bytes - at.bytes) {
      broken_ = true;
      break;
    }
    frames[count] = {record + entry.lead, entry.size, PlaneId(entry.plane)};
    at = {at.entries + 1, at.bytes + entry.extent()};
  }
  at_ = at;
  return count;
}

}  // namespace mrc
