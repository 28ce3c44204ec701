#include "link/ring.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/error.h"

namespace mrc {
namespace {
constexpr int kSeals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;
}  // namespace

absl::StatusOr<Descriptor> RingWriter::CreateFile() {
  Descriptor file(memfd_create("mrc-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (!file.valid() || ftruncate(file.get(), sizeof(RingMemory)) != 0 ||
      fcntl(file.get(), F_ADD_SEALS, kSeals) != 0) {
    return SystemError("cannot create a ring");
  }
  return file;
}

absl::StatusOr<RingWriter> RingWriter::Map(const Descriptor& file) {
  Mapping<RingMemory> memory = MapShared<RingMemory>(file);
  if (!memory) return SystemError("cannot map a ring");
  return RingWriter(std::move(memory), file);
}

absl::StatusOr<RingReader> RingReader::Map(const Descriptor& file) {
  const int seals = fcntl(file.get(), F_GET_SEALS);
  struct stat status {};
  if (seals < 0 || (seals & kSeals) != kSeals ||
      fstat(file.get(), &status) != 0 || status.st_size != sizeof(RingMemory)) {
    return Error(EPROTO,
                 "a host sent something that is not a ring; use one version of "
                 "libmrc in each MRC_RUNTIME_DIR");
  }
  Mapping<RingMemory> memory = MapShared<RingMemory>(file);
  if (!memory) return SystemError("cannot map a ring");
  return RingReader(std::move(memory), file);
}

size_t RingReader::Read(std::span<wire::RxFrame> frames) {
  if (broken_) return 0;
  RingMemory::Position at = at_;
  const RingMemory::Position written = written_;
  size_t count = 0;
  for (; count < frames.size() && at.bytes != written.bytes; ++count) {
    const uint8_t* record = memory_->records + at.bytes % RingMemory::kCapacity;
    // The headers, which another core wrote.
    for (size_t line = 0; line < 3; ++line) {
      __builtin_prefetch(record + line * RingMemory::kLine);
    }
    const RingMemory::Entry entry =
        memory_->entries[at.entries % RingMemory::kEntries].load(
            std::memory_order_relaxed);
    if (at.entries == written.entries || entry.size == 0 ||
        entry.size > wire::kMaxFrameSize || entry.lead >= RingMemory::kLine ||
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
