#include "link/dpdk/memif_fixture.h"

#include <rte_mempool.h>

#include <fstream>
#include <sstream>
#include <thread>

#include "absl/strings/str_replace.h"
#include "config/config_file.h"

namespace mrc::test {

std::string MemifFixture::ConfigFile(const std::string& role) const {
  const std::string name = "/memif-" + role + ".toml";
  std::stringstream example;
  example << std::ifstream(MRC_EXAMPLES + name).rdbuf();
  const std::string unique = folder_.substr(folder_.rfind('/') + 1);
  std::ofstream(folder_ + name) << absl::StrReplaceAll(
      example.str(), {{"socket=mrc-memif", "socket=" + unique},
                      // Both ends may be in one process.
                      {"net_memif", "net_memif_" + role}});
  return folder_ + name;
}

DeviceConfig MemifFixture::Config(const std::string& role) const {
  Environment environment;
  environment.config_path = ConfigFile(role);
  return LoadDevices(environment).value().front();
}

DeviceConfig MemifFixture::ConfigOn(std::vector<std::string> ports) const {
  DeviceConfig config = Config("client");
  config.transport.plan.planes = static_cast<int>(ports.size());
  config.dpdk.ports = std::move(ports);
  return config;
}

absl::StatusOr<Host> MemifFixture::TryOpen(const DeviceConfig& config) {
  config_ = config;
  return TryJoin();
}

Host MemifFixture::Open(const std::string& role, int engines) {
  DeviceConfig config = Config(role);
  config.engines = engines;
  return TryOpen(config).value();
}

void MemifFixture::Connect(int engines) {
  server_ = Open("server", engines);
  client_ = Open("client", engines);
  EXPECT_TRUE(ReachesCarrier(server_, kPlanes));
  EXPECT_TRUE(ReachesCarrier(client_, kPlanes));
  // A memif client offers its buffers when it first receives.
  for (int engine = 0; engine < engines; ++engine) Drain(client_, engine);
}

bool MemifFixture::Eventually(const std::function<bool()>& condition) {
  const Instant deadline = std::chrono::steady_clock::now() + 20s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(200us);
  }
  return true;
}

bool MemifFixture::ReachesCarrier(const Host& host, int planes) {
  return Eventually(
      [&] { return host->link(0).Poll(now_).carrier.size() == planes; });
}

unsigned MemifFixture::BuffersInUse() {
  unsigned total = 0;
  rte_mempool_walk(
      [](rte_mempool* pool, void* sum) {
        *static_cast<unsigned*>(sum) += rte_mempool_in_use_count(pool);
      },
      &total);
  return total;
}

}  // namespace mrc::test
