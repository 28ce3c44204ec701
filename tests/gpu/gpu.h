// A program's side of CUDA, for tests. The driver is whichever libcuda.so.1 the
// loader finds: Meson has it find the double. A step that fails throws.

#ifndef MRC_TESTS_GPU_GPU_H_
#define MRC_TESTS_GPU_GPU_H_

#include <gtest/gtest.h>

#include <cstdint>
#include <span>
#include <vector>

#include "gpu/double/controls.h"
#include "gpu/driver.h"
#include "gpu/spin_kernel.h"

namespace mrc::test {

// Throws if there is no driver or no GPU.
const cuda::Driver& Cuda();
void Must(cuda::Result result);
int GpuCount();
// Null with a real driver.
DoubleControls* Double();

#define MRC_NEEDS_THE_DOUBLE() \
  if (Double() == nullptr) GTEST_SKIP() << "only the double can do this"

// Enters the primary context, which is never released.
cuda::Scope OnGpu(int ordinal = 0);

std::vector<uint8_t> Noise(size_t size, uint64_t seed);

// Zeroed. The calling thread needs no context, and is left with none.
class GpuBuffer {
 public:
  enum class Kind : uint8_t {
    kDevice,
    kManaged,
    kPinned,
    kPool,  // As of cudaMallocAsync.
    // Whole granules, each from its own cuMemCreate, as in PyTorch's expandable
    // segments. One more is reserved after them, and not mapped.
    kMapped,
  };
  static constexpr size_t kGranule = 2 << 20;

  explicit GpuBuffer(size_t size, int ordinal = 0, Kind kind = Kind::kDevice);
  GpuBuffer(const GpuBuffer&) = delete;
  GpuBuffer& operator=(const GpuBuffer&) = delete;
  ~GpuBuffer();

  cuda::DevicePtr address() const { return address_; }
  uint8_t* data() const { return cuda::PointerTo(address_); }
  size_t size() const { return size_; }

  // For one granule of a kMapped buffer.
  void SetAccess(size_t offset, int access) const;

  // These return once the bytes are there.
  void Write(size_t offset, std::span<const uint8_t> bytes) const;
  std::vector<uint8_t> Read(size_t offset, size_t size) const;
  std::vector<uint8_t> Read() const { return Read(0, size_); }

 private:
  const size_t size_;
  const int ordinal_;
  const Kind kind_;
  cuda::DevicePtr address_ = 0;
};

// Runs the kernel of spin_kernel.h in a primary context's default stream.
class Spinner {
 public:
  // Returns once it spins.
  explicit Spinner(const Spin& spin, int ordinal = 0);
  Spinner(const Spinner&) = delete;
  Spinner& operator=(const Spinner&) = delete;
  ~Spinner();

  // Waits for the kernel to end.
  const Spin& Result() const;

 private:
  const int ordinal_;
  const GpuBuffer pinned_;
  cuda::ModuleHandle module_ = nullptr;
};

// What the kernel finds in those bytes.
uint64_t SumOfWords(std::span<const uint8_t> bytes);

}  // namespace mrc::test

#endif  // MRC_TESTS_GPU_GPU_H_
