// The arithmetic of the kernel that computes payloads' CRCs, in C++ that both a
// GPU and the CPU can run.

#ifndef MRC_GPU_CRC_KERNEL_H_
#define MRC_GPU_CRC_KERNEL_H_

#include <cstdint>

#include "wire/crc32_shift.h"

namespace mrc::cuda {

// The kernel takes an array of these, in pinned memory, and a block for each.
struct alignas(16) CrcJob {
  uint64_t address;
  uint32_t size;  // At most kCrcThreads * kCrcSlice.
  uint32_t crc;   // The result, as wire::Crc32(0, ...) would give it.
};

inline constexpr char kCrcKernelName[] = "MrcPayloadCrcs";
inline constexpr uint32_t kCrcThreads = 128;
inline constexpr uint32_t kCrcSlice = 32;

// Slices are counted from a payload's end, so that a thread's shift does not
// depend on the size.
struct SliceShifts {
  constexpr SliceShifts() {
    const uint32_t step = wire::CrcShift(kCrcSlice);
    uint32_t shift = wire::kCrcOne;
    for (uint32_t& entry : of_thread) {
      entry = shift;
      shift = wire::CrcMultiply(shift, step);
    }
  }

  uint32_t of_thread[kCrcThreads] = {};
};

// The XOR of all threads' shares is the payload's CRC.
constexpr uint32_t CrcShare(const uint8_t* payload, uint32_t size,
                            uint32_t thread, const SliceShifts& shifts) {
  if (thread * kCrcSlice >= size) return 0;
  const uint32_t end = size - thread * kCrcSlice;
  uint32_t crc = ~uint32_t{0};
  for (uint32_t at = end > kCrcSlice ? end - kCrcSlice : 0; at != end; ++at) {
    crc ^= payload[at];
    for (int bit = 0; bit < 8; ++bit) crc = wire::CrcTimesX(crc);
  }
  return wire::CrcMultiply(~crc, shifts.of_thread[thread]);
}

// For cuModuleLoadData. Null if the library was built without nvcc.
const void* CrcKernelImage();

}  // namespace mrc::cuda

#endif  // MRC_GPU_CRC_KERNEL_H_
