// The CRC-32 of Ethernet and zlib. Start with a `crc` of 0, and pass a result
// back in to continue.

#ifndef MRC_WIRE_CRC32_H_
#define MRC_WIRE_CRC32_H_

#include <cstddef>
#include <cstdint>

#include "absl/container/inlined_vector.h"
#include "wire/side_copy.h"

namespace mrc::wire {

uint32_t Crc32(uint32_t crc, const uint8_t* data, size_t size);

// The same, and does some of `side`, or none. That must not write to `data`.
uint32_t Crc32(uint32_t crc, const uint8_t* data, size_t size, SideCopy& side);

// Copies, and returns the CRC of what was stored. Each source byte is read
// once, so the two agree even if another thread is writing the source.
uint32_t CopyAndCrc32(uint32_t crc, uint8_t* to, const uint8_t* from,
                      size_t size);

struct CopyCrcKernel {
  const char* name;
  decltype(&CopyAndCrc32) run;
  uint32_t (*run_beside)(uint32_t, const uint8_t*, size_t, SideCopy&) = nullptr;
};

// The kernels that this CPU can run. The functions above use the first.
absl::InlinedVector<CopyCrcKernel, 4> CopyCrcKernels();

}  // namespace mrc::wire

#endif  // MRC_WIRE_CRC32_H_
