#include "nccl/socket_address.h"

#include <ifaddrs.h>
#include <net/if.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <optional>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/error.h"
#include "config/variable.h"

namespace mrc::nccl {
namespace {

// A list of prefixes. A leading ^ negates it, and = asks for whole names.
bool Matches(absl::string_view pattern, absl::string_view name) {
  const bool negated = absl::ConsumePrefix(&pattern, "^");
  const bool whole = absl::ConsumePrefix(&pattern, "=");
  for (const absl::string_view item :
       absl::StrSplit(pattern, ',', absl::SkipEmpty())) {
    if (whole ? name == item : absl::StartsWith(name, item)) return !negated;
  }
  return negated;
}

std::optional<SocketAddress> UsableAddress(const ifaddrs& entry) {
  const SocketAddress address = SocketAddress::From(entry.ifa_addr);
  const absl::string_view unwanted =
      address.any.sa_family == AF_INET ? "AF_INET6" : "AF_INET";
  // A link-local address's scope would mean nothing on another host.
  if (address.any.sa_family == AF_UNSPEC ||
      (entry.ifa_flags & IFF_RUNNING) == 0 ||
      ReadVariable("NCCL_SOCKET_FAMILY") == unwanted ||
      address.address().is_ipv6_link_local()) {
    return std::nullopt;
  }
  return address;
}

}  // namespace

absl::StatusOr<SocketAddress> ChooseSocketAddress() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return SystemError("cannot list interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, freeifaddrs);

  const absl::string_view chosen = ReadVariable("NCCL_SOCKET_IFNAME");
  std::vector<absl::string_view> patterns = {chosen};
  if (chosen.empty()) patterns = {"ib", "^docker,lo,virbr", "docker", "lo"};
  for (const absl::string_view pattern : patterns) {
    for (const ifaddrs* at = first; at != nullptr; at = at->ifa_next) {
      if (!Matches(pattern, at->ifa_name)) continue;
      if (const auto address = UsableAddress(*at)) return *address;
    }
  }
  return Error(EINVAL, "no running interface with an address matches ",
               "NCCL_SOCKET_IFNAME=", chosen,
               "; name one by which the hosts reach each other");
}

SocketAddress LoopbackAddress() {
  SocketAddress address{};
  address.v4.sin_family = AF_INET;
  address.v4.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  return address;
}

}  // namespace mrc::nccl
