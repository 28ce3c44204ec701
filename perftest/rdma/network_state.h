// A device's counters, and its planes and paths towards its partners. They come
// from our extensions, which nothing else here depends on.

#ifndef MRC_PERFTEST_RDMA_NETWORK_STATE_H_
#define MRC_PERFTEST_RDMA_NETWORK_STATE_H_

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace mrc::perf {

class Endpoint;

struct PlaneState {
  // Not retired, down or denied.
  bool IsUsable() const;
  const char* Name() const;

  uint32_t state = 0;  // An mrc_ext_path_state: the worst, over the partners.
  uint64_t tx_packets = 0;
  uint64_t tx_bytes = 0;
  uint64_t lost_packets = 0;
  uint64_t retirements = 0;
};

struct NetworkState {
  void Add(const NetworkState& other);
  // 0 if there is no such counter.
  uint64_t Counter(const std::string& name) const;
  uint64_t TxBytes() const;

  // False if a library lacks the extensions.
  bool known = true;
  std::vector<std::pair<std::string, uint64_t>> counters{};
  std::vector<PlaneState> planes{};
  uint64_t paths = 0;
  uint64_t paths_used = 0;  // Those that have carried data.
  uint64_t paths_usable = 0;
};

NetworkState QueryNetwork(const Endpoint& endpoint);

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_RDMA_NETWORK_STATE_H_
