// A device's interfaces and its host's addresses, at one moment.

#ifndef MRC_LINK_KERNEL_NETWORK_H_
#define MRC_LINK_KERNEL_NETWORK_H_

#include <span>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "config/device_config.h"
#include "link/kernel/gid_table.h"
#include "link/kernel/interface.h"

namespace mrc::kernel {

struct Network {
  // `names` has each plane's interface, and may repeat one.
  static absl::StatusOr<Network> Read(std::span<const std::string> names,
                                      const DeviceConfig& config);
  // The same device as it is now. A plane is the interface that has its name,
  // or else the one that had it, or else one that does not exist.
  absl::StatusOr<Network> ReadAgain(Rtnetlink& kernel) const;

  // Of each plane's interface.
  std::vector<int> Indexes() const;
  bool has_several_interfaces() const;

  friend bool operator==(const Network&, const Network&) = default;

  std::vector<Interface> planes;
  GidTable gids;
  // Every address of the host, and the index of an interface that has it.
  absl::flat_hash_map<IpAddress, int> host{};
  bool loopback_up = true;
};

}  // namespace mrc::kernel

#endif  // MRC_LINK_KERNEL_NETWORK_H_
