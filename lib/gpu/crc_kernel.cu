#include "gpu/crc_kernel.h"

namespace mrc::cuda {

constexpr uint32_t kWarp = 32;

__device__ const SliceShifts kShifts{};

extern "C" __global__ void __launch_bounds__(kCrcThreads)
    MrcPayloadCrcs(CrcJob* jobs) {
  __shared__ CrcJob job;
  __shared__ uint32_t of_warp[kCrcThreads / kWarp];
  // The jobs are across the bus, so only one thread goes there.
  if (threadIdx.x == 0) job = jobs[blockIdx.x];
  __syncthreads();

  uint32_t crc = CrcShare(reinterpret_cast<const uint8_t*>(job.address),
                          job.size, threadIdx.x, kShifts);
  for (int distance = kWarp / 2; distance != 0; distance /= 2) {
    crc ^= __shfl_xor_sync(~0U, crc, distance);
  }
  if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = crc;
  __syncthreads();

  if (threadIdx.x != 0) return;
  for (uint32_t warp = 1; warp < kCrcThreads / kWarp; ++warp) {
    crc ^= of_warp[warp];
  }
  jobs[blockIdx.x].crc = crc;
}

}  // namespace mrc::cuda
