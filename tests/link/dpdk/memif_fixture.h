// The two ends of the memif examples, on a socket of their own.

#ifndef MRC_TESTS_LINK_DPDK_MEMIF_FIXTURE_H_
#define MRC_TESTS_LINK_DPDK_MEMIF_FIXTURE_H_

#include <functional>
#include <string>
#include <vector>

#include "link/link_fixture.h"

namespace mrc::test {

class MemifFixture : public LinkFixture {
 protected:
  static constexpr int kPlanes = 8;
  static constexpr int kRingSlots = 64;

  // `role` is "server" or "client". Returns the path of a copy of its example.
  std::string ConfigFile(const std::string& role) const;
  DeviceConfig Config(const std::string& role) const;
  // The client's, with other ports.
  DeviceConfig ConfigOn(std::vector<std::string> ports) const;
  absl::StatusOr<Host> TryOpen(const DeviceConfig& config);
  Host Open(const std::string& role, int engines = 1);
  // Opens `server_` and `client_`, and waits for their carrier.
  void Connect(int engines = 1);

  // Polls in real time, for far longer than anything should take.
  static bool Eventually(const std::function<bool()>& condition);
  bool ReachesCarrier(const Host& host, int planes);
  // Outside every pool and its caches.
  static unsigned BuffersInUse();

  Host server_;
  Host client_;
};

}  // namespace mrc::test

#endif  // MRC_TESTS_LINK_DPDK_MEMIF_FIXTURE_H_
