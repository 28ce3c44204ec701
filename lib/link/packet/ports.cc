#include "link/packet/ports.h"

#include <algorithm>
#include <bit>

#include "link/packet/packet_socket.h"

namespace mrc::packet {
namespace {

constexpr uint32_t kMinMtu = 256;
// More than one core can send through the kernel.
constexpr double kMaxGbps = 40;
constexpr Duration kBaseRtt = 200us;

// The most that an IP packet of this device holds besides its payload.
uint32_t Overhead(const TransportSettings& settings, const IpAddress& address) {
  const size_t tunnel =
      settings.entropy != fabric::EntropyMode::kSrv6
          ? 0
          : wire::kIpv6Size + (settings.srh ? wire::kSrhSize : 0);
  const size_t write_headers = wire::WriteHeaders::Size(
      {.opcode = wire::Opcode::kWriteOnlyImm, .has_timestamp = true});
  return tunnel + (address.is_v4() ? wire::kIpv4Size : wire::kIpv6Size) +
         wire::kUdpSize + wire::Bth::kSize + write_headers + wire::kIcrcSize;
}

absl::Status CheckUsable(const kernel::Interface& interface) {
  if (!interface.mac) {
    return Error(EINVAL, "interface ", interface.name,
                 " is not Ethernet; use the udp link on it");
  }
  if (!interface.member_of.empty() && interface.member_of != "vrf") {
    return Error(EINVAL, "interface ", interface.name, " belongs to a ",
                 interface.member_of, ", which takes its frames; name the ",
                 interface.member_of, ", or run `ip link set ", interface.name,
                 " nomaster`");
  }
  return absl::OkStatus();
}

PacketConfig::NextHop ConfiguredNextHop(const DeviceConfig& config,
                                        const kernel::Interface& interface,
                                        PlaneId plane) {
  if (interface.loopback) return LoopbackMac(plane);
  if (config.packet.next_hops.empty()) return {};
  return config.packet.next_hops[plane.index()];
}

absl::StatusOr<uint32_t> LargestPayload(const kernel::Interface& narrowest,
                                        uint32_t overhead,
                                        const Logger& logger) {
  if (narrowest.mtu < kMinMtu + overhead) {
    return Error(EINVAL, "interface ", narrowest.name, " has an MTU of only ",
                 narrowest.mtu, "; raise it to ", kMinMtu + overhead,
                 " or more with `ip link set ", narrowest.name, " mtu`");
  }
  const uint32_t payload = std::bit_floor(narrowest.mtu - overhead);
  if (payload >= wire::kMaxMtu) return wire::kMaxMtu;
  logger.Log(LogLevel::kInfo, "interface ", narrowest.name, " has an MTU of ",
             narrowest.mtu, ", so a packet carries ", payload, " bytes; ",
             wire::kMaxMtu, " needs ", wire::kMaxMtu + overhead);
  return payload;
}

}  // namespace

absl::StatusOr<LinkInfo> DescribePorts(const DeviceConfig& config,
                                       const kernel::Network& network,
                                       const Logger& logger) {
  const std::vector<kernel::Interface>& interfaces = network.planes;
  LinkInfo info{.address = network.gids.At(0),
                .planes = static_cast<int>(interfaces.size()),
                .base_rtt = kBaseRtt};
  double gbps = 0;
  for (const PlaneId plane : PlaneSet::FirstN(info.planes)) {
    const kernel::Interface& interface = interfaces[plane.index()];
    if (absl::Status status = CheckUsable(interface); !status.ok())
      return status;
    const auto hop = ConfiguredNextHop(config, interface, plane);
    const auto* fixed = std::get_if<MacAddress>(&hop);
    info.ports[plane.index()] = {fixed != nullptr ? *fixed : MacAddress{},
                                 *interface.mac};
    gbps += interface.gbps.value_or(kMaxGbps);
  }
  info.rate = Rate::Gbps(std::min(gbps, kMaxGbps));

  const absl::StatusOr<uint32_t> payload = LargestPayload(
      *std::ranges::min_element(interfaces, {}, &kernel::Interface::mtu),
      Overhead(config.transport, info.address), logger);
  if (!payload.ok()) return payload.status();
  info.max_mtu = *payload;
  return info;
}

absl::Status CheckFit(const TransportSettings& settings,
                      const kernel::Network& network, const LinkInfo& info,
                      const IpAddress& source) {
  const uint32_t needed = info.max_mtu + Overhead(settings, source);
  for (const kernel::Interface& interface : network.planes) {
    // One that is too narrow for any address is only a dead plane.
    if (interface.mtu >= needed ||
        interface.mtu < info.max_mtu + Overhead(settings, info.address)) {
      continue;
    }
    return Error(EMSGSIZE, "packets from ", source.ToString(),
                 " need an MTU of ", needed, "; raise that of ", interface.name,
                 ", or set ip_version = 6");
  }
  return absl::OkStatus();
}

std::vector<NextHopTable::Port> PortsToResolve(
    const DeviceConfig& config, std::span<const kernel::Interface> interfaces,
    const LinkInfo& info) {
  const fabric::AddressPlan& plan = config.transport.plan;
  const int host = plan.HostOf(info.address);
  std::vector<NextHopTable::Port> ports;
  bool all_fixed = true;
  for (const PlaneId plane : PlaneSet::FirstN(info.planes)) {
    const kernel::Interface& interface = interfaces[plane.index()];
    NextHopTable::Port& port = ports.emplace_back();
    port.name = interface.name;
    port.interface = interface.index;
    port.configured = ConfiguredNextHop(config, interface, plane);
    if (config.transport.entropy == fabric::EntropyMode::kSrv6) {
      port.usids = plan.Usids(plan.RouteBetween(host, host, plane, 0));
    }
    all_fixed &= std::holds_alternative<MacAddress>(port.configured);
  }
  if (all_fixed) ports.clear();
  return ports;
}

}  // namespace mrc::packet
