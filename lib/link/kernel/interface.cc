#include "link/kernel/interface.h"

#include <arpa/inet.h>  // Must precede <linux/if.h>, or <linux/in.h> clashes.
#include <linux/ethtool.h>
#include <linux/if.h>
#include <linux/if_arp.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <cerrno>
#include <tuple>

#include "absl/strings/str_join.h"
#include "base/error.h"
#include "config/quote.h"
#include "os/rtnetlink.h"

namespace mrc::kernel {
namespace {

constexpr size_t kMostNamesShown = 32;

Interface ReadLink(const Message& message) {
  const auto& link = message.header<ifinfomsg>();
  const bool ethernet =
      link.ifi_type == ARPHRD_ETHER || link.ifi_type == ARPHRD_LOOPBACK;
  Interface interface;
  interface.name = message.Text(IFLA_IFNAME).value_or("");
  interface.index = link.ifi_index;
  if (ethernet) interface.mac = message.Mac(IFLA_ADDRESS);
  interface.mtu = message.Number(IFLA_MTU).value_or(0);
  interface.up = (link.ifi_flags & IFF_UP) != 0;
  interface.carrier = HasCarrier(link.ifi_flags);
  interface.loopback = (link.ifi_flags & IFF_LOOPBACK) != 0;
  interface.member_of =
      message.Text(IFLA_LINKINFO, IFLA_INFO_SLAVE_KIND).value_or("");
  return interface;
}

void AddAddress(const Message& message, std::vector<Interface>& all) {
  const auto& header = message.header<ifaddrmsg>();
  // On a point-to-point link IFA_ADDRESS is the other end's.
  std::optional<IpAddress> address = message.Address(IFA_LOCAL);
  if (!address) address = message.Address(IFA_ADDRESS);
  const auto owner = std::ranges::find(all, static_cast<int>(header.ifa_index),
                                       &Interface::index);
  if (!address || owner == all.end() ||
      (header.ifa_flags & IFA_F_DADFAILED) != 0) {
    return;
  }
  owner->addresses.push_back(
      {.address = *address,
       .prefix_length = header.ifa_prefixlen,
       .link_local = header.ifa_scope == RT_SCOPE_LINK,
       .temporary =
           !address->is_v4() &&
           (header.ifa_flags & (IFA_F_TEMPORARY | IFA_F_DEPRECATED)) != 0,
       .tentative = (header.ifa_flags & IFA_F_TENTATIVE) != 0});
}

absl::StatusOr<std::vector<Interface>> TryToList(Rtnetlink& kernel) {
  std::vector<Interface> all;
  absl::Status status = kernel.Ask(
      {RTM_GETLINK, NLM_F_DUMP, ifinfomsg{}},
      [&](const Message& message) { all.push_back(ReadLink(message)); });
  if (!status.ok()) return status;
  status =
      kernel.Ask({RTM_GETADDR, NLM_F_DUMP, ifaddrmsg{}},
                 [&](const Message& message) { AddAddress(message, all); });
  if (!status.ok()) return status;
  return all;
}

std::optional<double> ReadGbps(int any_socket, const std::string& name) {
  ethtool_cmd command{};
  command.cmd = ETHTOOL_GSET;
  ifreq request{};
  name.copy(request.ifr_name, IFNAMSIZ - 1);
  request.ifr_data = &command;
  if (ioctl(any_socket, SIOCETHTOOL, &request) != 0) return {};
  const auto mbps = static_cast<int32_t>(ethtool_cmd_speed(&command));
  if (mbps <= 0) return {};
  return mbps / 1e3;
}

absl::Status Unknown(const std::string& name, std::span<const Interface> all) {
  const auto shown = all.first(std::min(all.size(), kMostNamesShown));
  return Error(ENODEV, "there is no network interface ", Quote(name),
               "; this host has ",
               absl::StrJoin(shown, ", ",
                             [](std::string* out, const Interface& interface) {
                               out->append(interface.name);
                             }),
               shown.size() < all.size() ? " and more (see `ip link`)" : "");
}

}  // namespace

// IFF_RUNNING may lag by a second.
bool HasCarrier(unsigned flags) {
  return (flags & (IFF_UP | IFF_LOWER_UP | IFF_DORMANT)) ==
         (IFF_UP | IFF_LOWER_UP);
}

bool InterfaceAddress::Covers(const IpAddress& other) const {
  return address.SharesPrefix(other, prefix_length);
}

const InterfaceAddress* Interface::Find(const IpAddress& address) const {
  const auto found =
      std::ranges::find(addresses, address, &InterfaceAddress::address);
  return found == addresses.end() ? nullptr : &*found;
}

absl::StatusOr<std::vector<Interface>> ListInterfaces(Rtnetlink& kernel) {
  absl::StatusOr<std::vector<Interface>> all = TryToList(kernel);
  // A dump is interrupted when something changes in the middle of it.
  for (int i = 0; i < 100 && ErrnoOf(all.status()) == EINTR; ++i) {
    all = TryToList(kernel);
  }
  return all;
}

absl::StatusOr<std::vector<Interface>> PickInterfaces(
    const Rtnetlink& kernel, std::span<const Interface> all,
    std::span<const std::string> names) {
  std::vector<Interface> found;
  for (const std::string& name : names) {
    const auto interface = std::ranges::find(all, name, &Interface::name);
    if (interface == all.end()) return Unknown(name, all);
    found.push_back(*interface);
    found.back().gbps = ReadGbps(kernel.fd(), name);
  }
  return found;
}

absl::StatusOr<Interface> FindInterface(const std::string& name) {
  absl::StatusOr<Rtnetlink> kernel = Rtnetlink::Open();
  if (!kernel.ok()) return kernel.status();
  const auto all = ListInterfaces(*kernel);
  if (!all.ok()) return all.status();
  const auto found = PickInterfaces(*kernel, *all, {&name, 1});
  if (!found.ok()) return found.status();
  return found->front();
}

bool AreTwins(const Interface& a, const Interface& b, int ip_version) {
  if (a.index == b.index || a.loopback || b.loopback) return false;
  for (const InterfaceAddress& one : a.addresses) {
    if (one.link_local || !one.address.HasVersion(ip_version) ||
        b.Find(one.address) != nullptr) {
      continue;
    }
    for (const InterfaceAddress& other : b.addresses) {
      if (one.Covers(other.address)) return true;
    }
  }
  return false;
}

absl::StatusOr<IpAddress> ChooseAddress(const Interface& interface,
                                        int ip_version) {
  const auto rank = [](const InterfaceAddress& one) {
    return std::tuple(!one.address.is_v4(), one.link_local, one.temporary);
  };
  const InterfaceAddress* best = nullptr;
  for (const InterfaceAddress& one : interface.addresses) {
    if (!one.address.HasVersion(ip_version)) continue;
    if (best == nullptr || rank(one) < rank(*best)) best = &one;
  }
  if (best != nullptr) return best->address;
  return Error(EADDRNOTAVAIL, "interface ", interface.name, " has no IP",
               ip_version == 0 ? "" : absl::StrCat("v", ip_version),
               " address; give it one with `ip address add`",
               interface.carrier ? "" : ", and bring it up");
}

}  // namespace mrc::kernel
