#include "api/mapping_check.h"

#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cinttypes>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <optional>

#include "base/error.h"

namespace mrc::api {
namespace {

// Where the kernel can only list every mapping, a range up to this size is
// quicker to fault in, as a NIC's driver does.
constexpr size_t kMostPopulated = 64 << 20;

// PROCMAP_QUERY, of Linux 6.11.
struct MappingQuery {
  enum Flag : uint8_t {
    kReadable = 1,
    kWritable = 2,
    kShared = 8,
    kOrNext = 0x10
  };

  uint64_t size = sizeof(MappingQuery);
  uint64_t query_flags = kOrNext;
  uint64_t address = 0;
  uint64_t begin = 0;
  uint64_t end = 0;
  uint64_t flags = 0;
  uint64_t page_size = 0;
  uint64_t offset = 0;
  uint64_t inode = 0;  // 0 unless it maps a file.
  std::array<uint64_t, 4> unused{};
};
constexpr auto kQueryMapping = _IOWR('f', 17, MappingQuery);

struct CloseFile {
  void operator()(FILE* file) const { std::fclose(file); }
};

// These two give the first mapping that ends after `address`. The first sets
// errno if it gives none.
std::optional<MappingQuery> QueryMapping(FILE* maps, uintptr_t address) {
  MappingQuery query{.address = address};
  if (ioctl(fileno(maps), kQueryMapping, &query) != 0) return std::nullopt;
  return query;
}

std::optional<MappingQuery> ReadMapping(FILE* maps, uintptr_t address) {
  MappingQuery found;
  std::array<char, 5> access{};  // As "rw-p".
  while (found.end <= address) {
    if (std::fscanf(maps,
                    "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %*s %" SCNu64
                    "%*[^\n]",
                    &found.begin, &found.end, access.data(), &found.offset,
                    &found.inode) != 5) {
      return std::nullopt;
    }
  }
  found.flags = (access[3] == 's' ? MappingQuery::kShared : 0) |
                (access[0] == 'r' ? MappingQuery::kReadable : 0) |
                (access[1] == 'w' ? MappingQuery::kWritable : 0);
  return found;
}

// madvise for the pages of a range. Kernels before 5.14 cannot populate, and
// answer EINVAL.
int Advise(uintptr_t begin, uintptr_t end, int advice) {
  begin &= ~static_cast<uintptr_t>(getpagesize() - 1);
  return madvise(reinterpret_cast<void*>(begin), end - begin, advice);
}

absl::Status Fault(uintptr_t address, const char* problem) {
  return Error(EFAULT, "the memory at 0x", absl::Hex(address), " ", problem);
}

}  // namespace

absl::Status CheckMapping(const void* address, size_t length, bool write) {
  auto next = reinterpret_cast<uintptr_t>(address);
  const uintptr_t end = next + length;
  if (end < next) return Fault(next, "runs past the end of the address space");
  if (length == 0) return absl::OkStatus();

  const std::unique_ptr<FILE, CloseFile> maps(
      std::fopen("/proc/self/maps", "re"));
  if (maps == nullptr) {
    const uintptr_t first = next & ~static_cast<uintptr_t>(getpagesize() - 1);
    return msync(reinterpret_cast<void*>(first), end - first, MS_ASYNC) == 0
               ? absl::OkStatus()
               : Fault(next, "is not all mapped");
  }
  std::optional<MappingQuery> mapping = QueryMapping(maps.get(), next);
  const bool can_query = mapping || errno == ENOENT;
  if (!can_query) {
    if (length <= kMostPopulated &&
        Advise(next, end, write ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) ==
            0) {
      return absl::OkStatus();
    }
    mapping = ReadMapping(maps.get(), next);
  }
  while (mapping && mapping->begin <= next) {
    if ((mapping->flags & MappingQuery::kReadable) == 0) {
      return Fault(next, "is not readable, nor is it CUDA memory");
    }
    if (write && (mapping->flags & MappingQuery::kWritable) == 0) {
      return Fault(next, "is read-only; register it without write access");
    }
    next = std::min(mapping->end, end);
    if (mapping->inode != 0 &&
        Advise(next - 1, next, MADV_POPULATE_READ) != 0 && errno == EFAULT) {
      return Fault(next - 1,
                   "lies past the end of its file, or has no room in it");
    }
    if (next == end) return absl::OkStatus();
    mapping = (can_query ? QueryMapping : ReadMapping)(maps.get(), next);
  }
  return Fault(next, "is not mapped");
}

size_t SegmentSize(const void* start) {
  const std::unique_ptr<FILE, CloseFile> maps(
      std::fopen("/proc/self/maps", "re"));
  if (maps == nullptr) return 0;
  const auto begin = reinterpret_cast<uintptr_t>(start);
  uintptr_t end = begin;
  for (auto piece = ReadMapping(maps.get(), end);
       piece && piece->begin == end && piece->offset == end - begin &&
       (piece->flags & MappingQuery::kShared) != 0;
       piece = ReadMapping(maps.get(), end)) {
    end = piece->end;
  }
  return end - begin;
}

}  // namespace mrc::api
