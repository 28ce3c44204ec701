// Prints the Gb/s of plain copies between pinned memory and GPU 0, which bound
// the staged path: first to the GPU, then from it.

#include <chrono>
#include <cstdio>
#include <exception>

#include "gpu/gpu.h"

namespace mrc::test {
namespace {

constexpr size_t kCopySize = 4 << 20;

double CopyGbps(const GpuBuffer& to, const GpuBuffer& from) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point start = Clock::now();
  std::chrono::duration<double> elapsed{};
  double bits = 0;
  for (; elapsed.count() < 0.5; elapsed = Clock::now() - start) {
    Must(Cuda().cuMemcpy(to.address(), from.address(), kCopySize));
    bits += 8.0 * kCopySize;
  }
  return bits / elapsed.count() / 1e9;
}

void PrintCopyRates() {
  const cuda::Scope scope = OnGpu();
  const GpuBuffer gpu(kCopySize);
  const GpuBuffer pinned(kCopySize, 0, GpuBuffer::Kind::kPinned);
  const double in = CopyGbps(gpu, pinned);
  std::printf("%.1f to the GPU, %.1f from it\n", in, CopyGbps(pinned, gpu));
}

}  // namespace
}  // namespace mrc::test

int main() {
  try {
    mrc::test::PrintCopyRates();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
