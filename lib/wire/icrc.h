// The invariant CRC of InfiniBand and RoCEv2.

#ifndef MRC_WIRE_ICRC_H_
#define MRC_WIRE_ICRC_H_

#include <cstddef>
#include <cstdint>

#include "wire/side_copy.h"

namespace mrc::wire {

// The CRC of the `size` bytes at `ip`, with the fields that switches may change
// masked. They start at the inner IP header, reach at least to the end of the
// BTH, and number kMaxHeaderSize at most. Continue with Crc32().
uint32_t HeaderIcrc(const uint8_t* ip, size_t size);

// The ICRC of a whole packet, from its inner IP header to its last pad byte.
uint32_t Icrc(const uint8_t* ip, size_t size, SideCopy& side);
inline uint32_t Icrc(const uint8_t* ip, size_t size) {
  SideCopy none;
  return Icrc(ip, size, none);
}

}  // namespace mrc::wire

#endif  // MRC_WIRE_ICRC_H_
