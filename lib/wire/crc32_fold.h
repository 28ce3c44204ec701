// Copy fused with a carry-less CRC fold, for x86-64.

#ifndef MRC_WIRE_CRC32_FOLD_H_
#define MRC_WIRE_CRC32_FOLD_H_

#include <cstddef>
#include <cstdint>

#include "wire/side_copy.h"

namespace mrc::wire {

inline constexpr size_t kFoldBlock = 256;

// As CopyAndCrc32, for a `size` that is a multiple of kFoldBlock, and not zero.
uint32_t FoldCopy128(uint32_t crc, uint8_t* to, const uint8_t* from,
                     size_t size);
uint32_t FoldCopy256(uint32_t crc, uint8_t* to, const uint8_t* from,
                     size_t size);
uint32_t FoldCopy512(uint32_t crc, uint8_t* to, const uint8_t* from,
                     size_t size);

// As Crc32 with a SideCopy, for such a `size`, and a copy of kFoldBlock at
// least.
uint32_t FoldBeside128(uint32_t crc, const uint8_t* data, size_t size,
                       SideCopy& side);
uint32_t FoldBeside256(uint32_t crc, const uint8_t* data, size_t size,
                       SideCopy& side);
uint32_t FoldBeside512(uint32_t crc, const uint8_t* data, size_t size,
                       SideCopy& side);

}  // namespace mrc::wire

#endif  // MRC_WIRE_CRC32_FOLD_H_
