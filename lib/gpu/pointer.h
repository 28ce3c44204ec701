// What the driver knows of an address that a program registers.

#ifndef MRC_GPU_POINTER_H_
#define MRC_GPU_POINTER_H_

#include <cstddef>
#include <optional>

#include "absl/status/statusor.h"
#include "gpu/driver.h"

namespace mrc::cuda {

struct Pointer {
  Driver driver;
  DevicePtr address = 0;
  int ordinal = 0;  // Of its GPU.
  // Where it was allocated. Null for memory of cuMemMap or of a pool.
  ContextHandle context = nullptr;
  bool writable = true;  // All of the range.
};

// Nothing unless the range is in a GPU's memory: pinned and managed memory is
// the CPU's to read and write. An error if it is CUDA's but cannot be used.
absl::StatusOr<std::optional<Pointer>> FindPointer(DevicePtr address,
                                                   size_t size);

// Or a cudaMemset, or a cudaMemcpy from pageable memory, could return before
// its bytes are there for us to send.
void MakeCopiesSynchronous(const Pointer& pointer);

}  // namespace mrc::cuda

#endif  // MRC_GPU_POINTER_H_
