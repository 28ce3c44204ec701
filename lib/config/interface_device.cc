#include "config/interface_device.h"

#include <net/if.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/error.h"
#include "config/quote.h"

namespace mrc {
namespace {

// Enough to spread over a network's equal-cost routes. Each path is a socket.
constexpr int kDefaultUdpPaths = 64;

}  // namespace

bool IsInterfaceName(absl::string_view name) {
  // Linux allows a comma, but here it is a list that lacks its quotes.
  return !name.empty() && name.size() < IF_NAMESIZE &&
         std::ranges::all_of(name, [](char c) {
           return absl::ascii_isgraph(c) && !absl::StrContains("/:,%", c);
         });
}

TransportSettings UdpDefaults(int planes) {
  TransportSettings settings;
  settings.plan.planes = planes;
  settings.plan.t1_per_plane = kDefaultUdpPaths / std::max(planes, 1);
  settings.entropy = fabric::EntropyMode::kUdp;
  settings.trimming = false;
  return settings;
}

absl::StatusOr<DeviceConfig> DeviceOnInterfaces(const std::string& list) {
  DeviceConfig device;
  device.name = list;
  device.link = LinkKind::kUdp;
  std::vector<std::string>& names = device.udp.interfaces;
  for (const absl::string_view item : absl::StrSplit(list, ',')) {
    if (names.size() == kMaxPlanes) {
      return Error(ENODEV, "that is more than ", kMaxPlanes, " interfaces");
    }
    const std::string& name =
        names.emplace_back(absl::StripAsciiWhitespace(item));
    if (!IsInterfaceName(name) || if_nametoindex(name.c_str()) == 0) {
      return Error(ENODEV, "there is no interface ", Quote(name));
    }
  }
  device.transport = UdpDefaults(static_cast<int>(names.size()));
  return device;
}

}  // namespace mrc
