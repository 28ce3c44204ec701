// Copy fused with a carry-less CRC fold, for x86-64.

#ifndef MRC_WIRE_CRC32_FOLD_H_
#define MRC_WIRE_CRC32_FOLD_H_

#include <cstddef>
#include <cstdint>

namespace mrc::wire {

inline constexpr size_t kFoldBlock = 256;

// As CopyAndCrc32, for a `size` that is a multiple of kFoldBlock, and not zero.
uint32_t FoldCopy128(uint32_t crc, uint8_t* to, const uint8_t* from,
                     size_t size);
uint32_t FoldCopy256(uint32_t crc, uint8_t* to, const uint8_t* from,
                     size_t size);
uint32_t FoldCopy512(uint32_t crc, uint8_t* to, const uint8_t* from,
                     size_t size);

}  // namespace mrc::wire

#endif  // MRC_WIRE_CRC32_FOLD_H_
