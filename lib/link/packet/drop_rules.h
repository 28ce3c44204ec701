// nftables rules that drop a device's frames on their way into the host's
// stack. An AF_PACKET socket still gets its copy.

#ifndef MRC_LINK_PACKET_DROP_RULES_H_
#define MRC_LINK_PACKET_DROP_RULES_H_

#include <span>
#include <string>

#include "absl/status/statusor.h"
#include "link/packet/frame_pattern.h"
#include "os/rtnetlink.h"

namespace mrc::packet {

// Adds a table to each IP family that the patterns use. The kernel
// removes them when the returned socket closes. Needs CAP_NET_ADMIN, and Linux
// 5.13.
absl::StatusOr<kernel::NetlinkSocket> AddDropRules(
    std::span<const FramePattern> patterns);

}  // namespace mrc::packet

#endif  // MRC_LINK_PACKET_DROP_RULES_H_
