// CRCs of headers and of small payloads, for x86-64 with PCLMULQDQ and AVX.
// ISA-L folds one block after another, and takes several times as long over so
// few bytes.

#ifndef MRC_WIRE_CRC32_SHORT_H_
#define MRC_WIRE_CRC32_SHORT_H_

#include <cstddef>
#include <cstdint>

namespace mrc::wire {

inline constexpr size_t kLongestShortCrc = 176;

// Crc32 of `data` ORed with `mask`, for a `size` of 16 to kLongestShortCrc.
uint32_t ShortCrc32(uint32_t crc, const uint8_t* data, const uint8_t* mask,
                    size_t size);

// CopyAndCrc32, for a `size` of at most kLongestShortCrc.
uint32_t ShortCopyAndCrc32(uint32_t crc, uint8_t* to, const uint8_t* from,
                           size_t size);

}  // namespace mrc::wire

#endif  // MRC_WIRE_CRC32_SHORT_H_
