// What follows from a packet device's interfaces.

#ifndef MRC_LINK_PACKET_PORTS_H_
#define MRC_LINK_PACKET_PORTS_H_

#include <span>
#include <vector>

#include "config/device_config.h"
#include "engine/link.h"
#include "link/kernel/network.h"
#include "link/packet/next_hop_table.h"

namespace mrc::packet {

// All but `first_block` and `max_window`. Refuses interfaces that cannot serve.
absl::StatusOr<LinkInfo> DescribePorts(const DeviceConfig& config,
                                       const kernel::Network& network,
                                       const Logger& logger);

// Refuses a source address with which the largest packets would not fit.
absl::Status CheckFit(const TransportSettings& settings,
                      const kernel::Network& network, const LinkInfo& info,
                      const IpAddress& source);

// Empty if every next hop is fixed, and so is in `info` already.
std::vector<NextHopTable::Port> PortsToResolve(
    const DeviceConfig& config, std::span<const kernel::Interface> interfaces,
    const LinkInfo& info);

}  // namespace mrc::packet

#endif  // MRC_LINK_PACKET_PORTS_H_
