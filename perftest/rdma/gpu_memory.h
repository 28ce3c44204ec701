// An allocation in a GPU's primary context, as a CUDA program would make it.

#ifndef MRC_PERFTEST_RDMA_GPU_MEMORY_H_
#define MRC_PERFTEST_RDMA_GPU_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "gpu/driver.h"
#include "rdma/choice.h"

namespace mrc::perf {

class GpuMemory {
 public:
  // `size` must be a whole number of pages.
  static absl::StatusOr<std::unique_ptr<GpuMemory>> Allocate(
      const DeviceChoice& choice, size_t size);
  GpuMemory(const GpuMemory&) = delete;
  GpuMemory& operator=(const GpuMemory&) = delete;
  ~GpuMemory();

  uint8_t* data() const { return cuda::PointerTo(address_); }
  // A descriptor, which the caller closes.
  absl::StatusOr<int> ExportDmabuf() const;
  // In either direction. Returns once the bytes are there.
  absl::Status Copy(uint8_t* to, const uint8_t* from, size_t size) const;

 private:
  GpuMemory(const cuda::Driver& driver, size_t size)
      : driver_(driver), size_(size) {}
  absl::Status FindGpu(const DeviceChoice& choice);

  const cuda::Driver driver_;
  const size_t size_;
  int device_ = 0;
  cuda::ContextHandle context_ = nullptr;
  cuda::DevicePtr address_ = 0;
};

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_RDMA_GPU_MEMORY_H_
