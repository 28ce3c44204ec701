// A datagram may start with a SACK, an ACK, or both, and go on with another
// packet for the same engine. Those two have fixed sizes, so no length is sent.

#ifndef MRC_LINK_UDP_BUNDLE_H_
#define MRC_LINK_UDP_BUNDLE_H_

#include "wire/headers.h"

namespace mrc::udp {

// From the BTH to the ICRC. 0 for a packet that cannot lead another.
constexpr size_t LeaderSize(uint8_t opcode) {
  constexpr size_t kAround = wire::Bth::kSize + wire::kIcrcSize;
  if (wire::Opcode{opcode} == wire::Opcode::kSack)
    return kAround + wire::Sack::kSize;
  return wire::Opcode{opcode} == wire::Opcode::kAck
             ? kAround + wire::Aeth::kSize
             : 0;
}

}  // namespace mrc::udp

#endif  // MRC_LINK_UDP_BUNDLE_H_
