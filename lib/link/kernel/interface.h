// The kernel's network interfaces, in the caller's network namespace.

#ifndef MRC_LINK_KERNEL_INTERFACE_H_
#define MRC_LINK_KERNEL_INTERFACE_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/address.h"
#include "os/rtnetlink.h"

namespace mrc::kernel {

// The loopback's index, in every network namespace.
inline constexpr int kLoopbackIndex = 1;

struct InterfaceAddress {
  // Whether `other` is in its subnet.
  bool Covers(const IpAddress& other) const;

  friend bool operator==(const InterfaceAddress&,
                         const InterfaceAddress&) = default;

  IpAddress address;
  int prefix_length = 0;  // Of an IPv4 address, at most 32.
  bool link_local = false;
  // It will be replaced: a privacy address, or a deprecated one.
  bool temporary = false;
  // The kernel is still looking for a duplicate, so no socket can bind to it.
  bool tentative = false;
  // See MarkRoutedAddresses.
  bool routed = false;
};

// As it was when it was looked up.
struct Interface {
  bool exists() const { return index != 0; }
  // Null if it lacks the address.
  const InterfaceAddress* Find(const IpAddress& address) const;

  friend bool operator==(const Interface&, const Interface&) = default;

  std::string name;
  int index = 0;
  // Missing unless its frames have an Ethernet header.
  std::optional<MacAddress> mac;
  uint32_t mtu = 0;
  bool up = false;  // As `ip link set` has it.
  bool carrier = false;
  bool loopback = false;
  // The kind of interface that it is a port of, if any: "bond", "bridge",
  // "vrf".
  std::string member_of;
  std::optional<double> gbps;  // If the driver tells.
  std::vector<InterfaceAddress> addresses;
};

// ENODEV, with the names that exist, if there is none of this name.
absl::StatusOr<Interface> FindInterface(const std::string& name);

// All of them, without their `gbps`.
absl::StatusOr<std::vector<Interface>> ListInterfaces(Rtnetlink& kernel);
// As FindInterface, for each name, in order.
absl::StatusOr<std::vector<Interface>> PickInterfaces(
    const Rtnetlink& kernel, std::span<const Interface> all,
    std::span<const std::string> names);

// Whether two interfaces have different addresses in one subnet, of
// `ip_version` 4 or 6, or of either if that is 0.
bool AreTwins(const Interface& a, const Interface& b, int ip_version);

// An address of `ip_version` 4 or 6, or of either if that is 0. IPv4 comes
// first, then lasting IPv6 addresses, temporary ones, and link-local ones.
absl::StatusOr<IpAddress> ChooseAddress(const Interface& interface,
                                        int ip_version);

// Whether an interface with these IFF_* flags can send.
bool HasCarrier(unsigned flags);

}  // namespace mrc::kernel

#endif  // MRC_LINK_KERNEL_INTERFACE_H_
