// The kernel's interface for a port that has one.

#ifndef MRC_LINK_DPDK_KERNEL_INTERFACE_H_
#define MRC_LINK_DPDK_KERNEL_INTERFACE_H_

#include <optional>
#include <string>

#include "base/address.h"

struct rte_eth_dev_info;

namespace mrc::dpdk {

struct KernelInterface {
  static std::optional<KernelInterface> Of(const rte_eth_dev_info& port);

  // As things stand now.
  bool Has(const IpAddress& address) const;

  int index = 0;
  std::string name;
  int mtu = 0;
  // The kernel hears the same network through it, as on mlx5. A tap's interface
  // is the far end instead, and AF_XDP hides its queues from the kernel.
  bool shared = false;
};

}  // namespace mrc::dpdk

#endif  // MRC_LINK_DPDK_KERNEL_INTERFACE_H_
