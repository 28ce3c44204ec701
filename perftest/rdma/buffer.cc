#include "rdma/buffer.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/error.h"

namespace mrc::perf {
namespace {

constexpr size_t kHugePage = 2 << 20;
constexpr int kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

size_t PagesFor(uint64_t size) { return (size + kHugePage - 1) / kHugePage; }

// Starts on a huge page, as older kernels do not see to that.
void* MapAligned(size_t size) {
  void* memory = mmap(nullptr, size + kHugePage, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return memory;
  const size_t slack = -reinterpret_cast<uintptr_t>(memory) % kHugePage;
  char* start = static_cast<char*>(memory) + slack;
  if (slack > 0) munmap(memory, slack);
  munmap(start + size, kHugePage - slack);
  madvise(start, size, MADV_HUGEPAGE);
  return start;
}

void* MapReserved(size_t size) {
  constexpr int kOf2MiB = 21 << MAP_HUGE_SHIFT;
  return mmap(nullptr, size, PROT_READ | PROT_WRITE,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB | kOf2MiB, -1, 0);
}

}  // namespace

void Buffer::Unmap::operator()(uint8_t* memory) const { munmap(memory, size); }

absl::Status Buffer::AllocateOnHost(const DeviceChoice& choice, uint64_t size) {
  const bool reserved = choice.huge_pages;
  const size_t pages = PagesFor(size);
  void* memory = (reserved ? MapReserved : MapAligned)(pages * kHugePage);
  if (memory == MAP_FAILED && reserved) {
    return Error(ENOMEM, "--use_hugepages needs ", pages,
                 " free huge pages of 2 MiB; raise the sysctl vm.nr_hugepages");
  }
  if (memory == MAP_FAILED) {
    return Error(ENOMEM, "cannot allocate ", pages * kHugePage >> 20,
                 " MiB of buffers; lower -s or -q");
  }
  std::memset(memory, 0xA5, size);
  memory_ = {static_cast<uint8_t*>(memory), {pages * kHugePage}};
  return absl::OkStatus();
}

absl::Status Buffer::AllocateOnGpu(const DeviceChoice& choice, uint64_t size) {
  auto memory = GpuMemory::Allocate(choice, PagesFor(size) * kHugePage);
  if (!memory.ok()) return memory.status();
  gpu_ = *std::move(memory);
  return absl::OkStatus();
}

absl::Status Buffer::RegisterDmabuf(const Device& device, uint64_t size) {
  const Library& library = device.library();
  if (library.ibv_reg_dmabuf_mr == nullptr) {
    return Error(ENOTSUP, "the verbs library has no ibv_reg_dmabuf_mr");
  }
  const absl::StatusOr<int> fd = gpu_->ExportDmabuf();
  if (!fd.ok()) return fd.status();
  region_ = {library.ibv_reg_dmabuf_mr(device.domain(), 0, size,
                                       cuda::AddressOf(data()), *fd, kAccess),
             {library.ibv_dereg_mr}};
  absl::Status status =
      region_ ? absl::OkStatus() : library.CallError("ibv_reg_dmabuf_mr");
  close(*fd);
  return status;
}

absl::StatusOr<Buffer> Buffer::Register(const Device& device, uint64_t size) {
  const DeviceChoice& choice = device.choice();
  Buffer buffer;
  absl::Status status = choice.on_gpu() ? buffer.AllocateOnGpu(choice, size)
                                        : buffer.AllocateOnHost(choice, size);
  if (status.ok() && choice.dmabuf)
    status = buffer.RegisterDmabuf(device, size);
  if (!status.ok()) return status;
  if (choice.dmabuf) return buffer;

  const Library& library = device.library();
  buffer.region_ = {
      library.ibv_reg_mr(device.domain(), buffer.data(), size, kAccess),
      {library.ibv_dereg_mr}};
  if (buffer.region_ == nullptr) return library.CallError("ibv_reg_mr");
  return buffer;
}

absl::StatusOr<std::span<const uint8_t>> Buffer::View(
    std::span<const uint8_t> bytes, std::vector<uint8_t>& copy) const {
  if (!on_gpu()) return bytes;
  copy.resize(bytes.size());
  const absl::Status status =
      gpu_->Copy(copy.data(), bytes.data(), bytes.size());
  if (!status.ok()) return status;
  return std::span<const uint8_t>(copy);
}

}  // namespace mrc::perf
