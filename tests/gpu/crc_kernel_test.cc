// The CRC kernel against the CPU.

#include "gpu/crc_kernel.h"

#include "gpu/gpu.h"
#include "gpu/stream.h"
#include "wire/crc32.h"

namespace mrc::test {
namespace {

constexpr uint32_t kLargest = 4096;

TEST(CrcKernel, HasTheRightArithmeticForEverySize) {
  static constexpr cuda::SliceShifts kShifts;
  const std::vector<uint8_t> data = Noise(kLargest, 1);
  for (uint32_t size = 0; size <= kLargest; size += size < 130 ? 1 : 3) {
    uint32_t crc = 0;
    for (uint32_t thread = 0; thread < cuda::kCrcThreads; ++thread) {
      crc ^= cuda::CrcShare(data.data(), size, thread, kShifts);
    }
    ASSERT_EQ(crc, wire::Crc32(0, data.data(), size)) << size;
  }
}

TEST(CrcKernel, RunsInEitherContextOnEveryGpu) {
  if (cuda::CrcKernelImage() == nullptr) GTEST_SKIP() << "built without nvcc";
  const uint32_t step = Double() == nullptr ? 1 : 37;
  const std::vector<uint8_t> data = Noise(2 * kLargest, 2);
  for (int run = 0; run < 2 * GpuCount(); ++run) {
    const GpuBuffer buffer(data.size(), run / 2);
    buffer.Write(0, data);
    const auto context =
        cuda::Context::Open(Cuda(), run / 2, cuda::Context::Kind(run % 2), 0)
            .value();
    ASSERT_EQ(context->LoadCrcKernel(), absl::OkStatus());
    const auto pinned =
        cuda::AllocatePinned(*context, kLargest * sizeof(cuda::CrcJob)).value();
    const std::span jobs(reinterpret_cast<cuda::CrcJob*>(pinned.get()),
                         kLargest / step);
    for (uint32_t i = 0; i < jobs.size(); ++i) {
      jobs[i] = {buffer.address() + i * 7 % kLargest, kLargest - i * step, 0};
    }
    const auto stream = cuda::Stream::Create(*context).value();
    Must(stream->Queue(jobs));
    Must(stream->Synchronize());
    for (const cuda::CrcJob& job : jobs) {
      const uint8_t* bytes = &data[job.address - buffer.address()];
      ASSERT_EQ(job.crc, wire::Crc32(0, bytes, job.size)) << job.size;
    }
  }
}

}  // namespace
}  // namespace mrc::test
