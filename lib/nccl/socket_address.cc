#include "nccl/socket_address.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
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
  if (entry.ifa_addr == nullptr || (entry.ifa_flags & IFF_RUNNING) == 0) {
    return std::nullopt;
  }
  const absl::string_view wanted = ReadVariable("NCCL_SOCKET_FAMILY");
  SocketAddress address{};
  if (entry.ifa_addr->sa_family == AF_INET && wanted != "AF_INET6") {
    std::memcpy(&address, entry.ifa_addr, sizeof address.v4);
    return address;
  }
  if (entry.ifa_addr->sa_family == AF_INET6 && wanted != "AF_INET") {
    std::memcpy(&address, entry.ifa_addr, sizeof address.v6);
    // Its scope would mean nothing on another host.
    if (!IN6_IS_ADDR_LINKLOCAL(&address.v6.sin6_addr)) return address;
  }
  return std::nullopt;
}

}  // namespace

std::string SocketAddress::ToString() const {
  char host[INET6_ADDRSTRLEN] = "?";
  getnameinfo(&any, size(), host, sizeof host, nullptr, 0, NI_NUMERICHOST);
  return absl::StrCat(host, " port ", ntohs(v4.sin_port));
}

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
