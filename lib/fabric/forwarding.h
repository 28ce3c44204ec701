// What switches do to a frame: forward it, mark it, trim it.

#ifndef MRC_FABRIC_FORWARDING_H_
#define MRC_FABRIC_FORWARDING_H_

#include <cstddef>
#include <optional>

#include "fabric/address_plan.h"
#include "wire/frame.h"

namespace mrc::fabric {

// Takes a frame from `source_host` through every switch to its destination and
// gives the way that it went. It fails if a switch could not forward it.
//
// An SRv6 frame follows its uSIDs, each switch shifting out its own. Any other
// frame goes to its IP destination through the T1 that its entropy selects:
// read directly in structured mode, hashed otherwise. The frame's destination
// MAC becomes the HostMac of the port that it reaches.
bool Forward(const AddressPlan& plan, EntropyMode mode, int source_host,
             wire::TxFrame& frame, Route& route);
inline std::optional<Route> Forward(const AddressPlan& plan, EntropyMode mode,
                                    int source_host, wire::TxFrame& frame) {
  Route route;
  if (!Forward(plan, mode, source_host, frame, route)) return std::nullopt;
  return route;
}

// Sets CE, if the frame is ECN-capable.
void MarkCongested(wire::TxFrame& frame);

bool IsTrimmable(const wire::TxFrame& frame, const wire::DscpMap& dscp);

// Cuts the frame to its BTH and eight more bytes, enough for a TSETH, and gives
// it `trimmed_dscp`. It is then sealed, and refers to no payload.
void TrimFrame(wire::TxFrame& frame, uint8_t trimmed_dscp);

// Makes the header at `ip` that of a trimmed packet of `size` bytes.
void MarkTrimmed(uint8_t* ip, size_t size, uint8_t trimmed_dscp);

// The outer source of the SRv6 packets of the host at `address`.
IpAddress OuterSource(const AddressPlan& plan, IpAddress address);

}  // namespace mrc::fabric

#endif  // MRC_FABRIC_FORWARDING_H_
