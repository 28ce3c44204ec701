#include "link/dpdk/kernel_interface.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <rte_ethdev.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <memory>

#include "absl/strings/string_view.h"
#include "link/dpdk/driver_arguments.h"
#include "os/descriptor.h"

namespace mrc::dpdk {
namespace {

std::optional<IpAddress> IpOf(const sockaddr* address) {
  if (address != nullptr && address->sa_family == AF_INET) {
    return IpAddress::FromV4(reinterpret_cast<const uint8_t*>(
        &reinterpret_cast<const sockaddr_in*>(address)->sin_addr));
  }
  if (address != nullptr && address->sa_family == AF_INET6) {
    return IpAddress::FromV6(
        reinterpret_cast<const sockaddr_in6*>(address)->sin6_addr.s6_addr);
  }
  return std::nullopt;
}

}  // namespace

std::optional<KernelInterface> KernelInterface::Of(
    const rte_eth_dev_info& port) {
  const absl::string_view driver = port.driver_name;
  unsigned index = port.if_index;
  bool shared = driver != "net_tap" && driver != "net_af_xdp";
  for (const auto& [key, value] : DriverArguments(port)) {
    if (driver != "net_tap" || key != "remote") continue;
    index = if_nametoindex(value.c_str());
    shared = true;
  }
  const Descriptor any(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  ifreq request{};
  if (if_indextoname(index, request.ifr_name) == nullptr ||
      ioctl(any.get(), SIOCGIFMTU, &request) != 0) {
    return std::nullopt;
  }
  return KernelInterface{static_cast<int>(index), request.ifr_name,
                         request.ifr_mtu, shared};
}

bool KernelInterface::Has(const IpAddress& address) const {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return false;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> list(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr;
       entry = entry->ifa_next) {
    const absl::string_view label = entry->ifa_name;  // Such as "eth0:1".
    if (label.substr(0, label.find(':')) == name &&
        IpOf(entry->ifa_addr) == address) {
      return true;
    }
  }
  return false;
}

}  // namespace mrc::dpdk
