// The C library's calls that take mappings away. userfaultfd tells of some only
// once the addresses can be used again, of System V's never, and a container
// may forbid it. So the engines are told first.

#include <sys/mman.h>
#include <sys/shm.h>

#include <cerrno>
#include <cstdarg>
#include <cstdint>

#include "api/mapping_check.h"
#include "device/unmap_watcher.h"
#include "verbs/next.h"

namespace mrc::verbs {

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" {

int munmap(void* start, size_t size) noexcept {
  UnmapWatcher::Announce(start, size);
  return Next<&::munmap>("munmap")(start, size);
}

// With large files turned on, the headers would rename this to mmap64.
void* Map(void* start, size_t size, int protection, int flags, int fd,
          off_t offset) noexcept asm("mmap");
void* Map(void* start, size_t size, int protection, int flags, int fd,
          off_t offset) noexcept {
  if ((flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED) {
    UnmapWatcher::Announce(start, size);
  }
  return Next<&Map>("mmap")(start, size, protection, flags, fd, offset);
}

void* mmap64(void* start, size_t size, int protection, int flags, int fd,
             off64_t offset) noexcept {
  return Map(start, size, protection, flags, fd, offset);
}

// NOLINTNEXTLINE(cert-dcl50-cpp): the C library's signature.
void* mremap(void* start, size_t size, size_t new_size, int flags,
             ...) noexcept {
  void* target = nullptr;
  if ((flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0) {
    va_list more;
    va_start(more, flags);
    target = va_arg(more, void*);
    va_end(more);
  }
  if ((flags & MREMAP_FIXED) != 0) UnmapWatcher::Announce(target, new_size);
  const auto next = Next<&::mremap>("mremap");
  const uint64_t earlier = UnmapWatcher::Registrations();
  void* moved = next(start, size, new_size, flags, target);
  // It cannot span the pieces that watching a part of the mapping has made.
  if (moved == MAP_FAILED && errno == EFAULT &&
      UnmapWatcher::WatchWhole(start, size)) {
    moved = next(start, size, new_size, flags, target);
  }
  if (moved == MAP_FAILED) return moved;
  const auto page = static_cast<size_t>(getpagesize());
  const size_t kept = moved == start ? (new_size + page - 1) / page * page : 0;
  if (kept < size) {
    UnmapWatcher::Announce(static_cast<uint8_t*>(start) + kept, size - kept,
                           earlier);
  }
  return moved;
}

int shmdt(const void* start) noexcept {
  UnmapWatcher::Announce(start, api::SegmentSize(start));
  return Next<&::shmdt>("shmdt")(start);
}

void* shmat(int id, const void* start, int flags) noexcept {
  shmid_ds segment{};
  if ((flags & SHM_REMAP) != 0 && shmctl(id, IPC_STAT, &segment) == 0) {
    const auto address = reinterpret_cast<uintptr_t>(start);
    const uintptr_t excess = (flags & SHM_RND) != 0 ? address % SHMLBA : 0;
    UnmapWatcher::Announce(static_cast<const uint8_t*>(start) - excess,
                           segment.shm_segsz);
  }
  return Next<&::shmat>("shmat")(id, start, flags);
}

}  // extern "C"
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace mrc::verbs
