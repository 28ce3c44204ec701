// Makes a virtual port behave as a NIC's driver does. The test program defines
// some of ethdev's functions, and the link calls those.

#ifndef MRC_TESTS_LINK_DPDK_DRIVER_DOUBLE_H_
#define MRC_TESTS_LINK_DPDK_DRIVER_DOUBLE_H_

#include <rte_ethdev.h>
#include <rte_flow.h>

#include <atomic>
#include <functional>
#include <span>
#include <vector>

namespace mrc::test {

// It acts on every port while it lasts, and must outlast them.
class DriverDouble {
 public:
  DriverDouble();
  DriverDouble(const DriverDouble&) = delete;
  DriverDouble& operator=(const DriverDouble&) = delete;
  ~DriverDouble();

  // Whether the port would keep the frame from the kernel, as mlx5 decides it.
  bool Takes(std::span<const uint8_t> frame) const;

  const char* name = nullptr;
  std::function<int(uint16_t mtu)> set_mtu;
  // In Mb/s. 0 is a link that is down.
  std::function<uint32_t(uint16_t port)> speed;
  std::atomic<uint64_t> missed = 0;
  bool all_multicast = false;

  // With this, it has jumbo frames and flow rules, as mlx5 has them.
  bool bifurcated = false;
  bool refuses_isolation = false;
  bool refuses_rules = false;
  bool started = false;
  bool isolated = false;
  // Bytes from the start of the frame, and the bits of them that must match.
  struct Rule {
    std::vector<uint8_t> value, mask;
  };
  std::vector<Rule> rules;
};

}  // namespace mrc::test

#endif  // MRC_TESTS_LINK_DPDK_DRIVER_DOUBLE_H_
