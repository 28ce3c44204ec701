// A copy that a CRC of other bytes may do on the side. The CRC waits for the
// multiplier and the copy for stores, so together they take little longer than
// the CRC alone.

#ifndef MRC_WIRE_SIDE_COPY_H_
#define MRC_WIRE_SIDE_COPY_H_

#include <cstddef>
#include <cstdint>

namespace mrc::wire {

// What is still to be copied. The CRC stores each byte once, in ascending
// order, and the owner must finish whatever it leaves.
struct SideCopy {
  uint8_t* to = nullptr;
  const uint8_t* from = nullptr;
  size_t size = 0;
};

}  // namespace mrc::wire

#endif  // MRC_WIRE_SIDE_COPY_H_
