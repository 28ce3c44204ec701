// The classic BPF program that picks one engine's frames out of a host's.

#ifndef MRC_LINK_PACKET_STEERING_FILTER_H_
#define MRC_LINK_PACKET_STEERING_FILTER_H_

#include <linux/filter.h>

#include <span>
#include <vector>

#include "link/packet/frame_pattern.h"

namespace mrc::packet {

// For a socket that is bound to `ether_type`. It takes the frames that match a
// pattern, are for a QP in one of `blocks`, and came on one of `interfaces` or
// to the MAC address of another.
std::vector<sock_filter> SteeringFilter(uint16_t ether_type,
                                        std::span<const int> interfaces,
                                        std::span<const FramePattern> patterns,
                                        std::span<const int> blocks);

}  // namespace mrc::packet

#endif  // MRC_LINK_PACKET_STEERING_FILTER_H_
