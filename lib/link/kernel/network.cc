#include "link/kernel/network.h"

#include <algorithm>
#include <utility>

#include "link/kernel/neighbours.h"

namespace mrc::kernel {
namespace {

void DescribeHost(std::span<const Interface> all, Network& network) {
  for (const Interface& interface : all) {
    for (const InterfaceAddress& own : interface.addresses) {
      network.host.try_emplace(own.address, interface.index);
    }
    if (interface.index == kLoopbackIndex) network.loopback_up = interface.up;
  }
}

}  // namespace

absl::StatusOr<Network> Network::Read(std::span<const std::string> names,
                                      const DeviceConfig& config) {
  absl::StatusOr<Rtnetlink> kernel = Rtnetlink::Open();
  if (!kernel.ok()) return kernel.status();
  const auto all = ListInterfaces(*kernel);
  if (!all.ok()) return all.status();
  auto planes = PickInterfaces(*kernel, *all, names);
  if (!planes.ok()) return planes.status();
  MarkRoutedAddresses(*kernel, *planes);
  auto gids = GidTable::Create(*planes, config.address, config.ip_version);
  if (!gids.ok()) return gids.status();
  Network network{*std::move(planes), *std::move(gids)};
  DescribeHost(*all, network);
  return network;
}

absl::StatusOr<Network> Network::ReadAgain(Rtnetlink& kernel) const {
  const auto all = ListInterfaces(kernel);
  if (!all.ok()) return all.status();
  Network next{{}, gids};
  for (const Interface& old : planes) {
    auto found = std::ranges::find(*all, old.name, &Interface::name);
    if (found == all->end()) {
      found = std::ranges::find(*all, old.index, &Interface::index);
    }
    Interface& plane =
        next.planes.emplace_back(found != all->end() ? *found : Interface{});
    plane.name = old.name;
    plane.gbps = old.gbps;
  }
  MarkRoutedAddresses(kernel, next.planes);
  next.gids.Follow(next.planes);
  DescribeHost(*all, next);
  return next;
}

std::vector<int> Network::Indexes() const {
  std::vector<int> indexes;
  for (const Interface& plane : planes) indexes.push_back(plane.index);
  return indexes;
}

bool Network::has_several_interfaces() const {
  return std::ranges::any_of(planes, [&](const Interface& plane) {
    return plane.name != planes[0].name;
  });
}

}  // namespace mrc::kernel
