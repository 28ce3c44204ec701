#include "rdma/network_state.h"

#include <algorithm>
#include <array>
#include <bit>
#include <set>

#include "rdma/endpoint.h"

namespace mrc::perf {
namespace {

using NamedCount = std::pair<std::string, uint64_t>;

// `query` fills what fits, and returns how many there are.
template <typename T, typename Query>
std::vector<T> QueryAll(Query query) {
  std::vector<T> all(256);
  while (true) {
    const int capacity = static_cast<int>(all.size());
    const int count = query(all.data(), capacity);
    all.resize(std::max(count, 0));
    if (count <= capacity) return all;
  }
}

NetworkState QueryPartner(const Device& device, const ibv_gid& gid) {
  const auto query = [&](mrc_ext_scope scope) {
    return QueryAll<mrc_ext_path>([&](mrc_ext_path* out, int capacity) {
      return device.library().mrc_ext_query_paths(device.context(), &gid, scope,
                                                  out, capacity);
    });
  };
  NetworkState network;
  for (const mrc_ext_path& plane : query(MRC_EXT_PLANES)) {
    network.planes.push_back({plane.state, plane.tx_packets, plane.tx_bytes,
                              plane.lost_packets, plane.retirements});
  }
  for (const mrc_ext_path& path : query(MRC_EXT_PATHS)) {
    ++network.paths;
    network.paths_used += path.tx_packets > 0;
    network.paths_usable += PlaneState{.state = path.state}.IsUsable();
  }
  return network;
}

}  // namespace

bool PlaneState::IsUsable() const {
  return state == MRC_EXT_PATH_GOOD || state == MRC_EXT_PATH_SKIP;
}

const char* PlaneState::Name() const {
  switch (state) {
    case MRC_EXT_PATH_GOOD:
      return "good";
    case MRC_EXT_PATH_SKIP:
      return "skip";
    case MRC_EXT_PATH_ASSUMED_BAD:
      return "bad";
    case MRC_EXT_PATH_DOWN:
      return "down";
    case MRC_EXT_PATH_DENIED:
      return "denied";
    default:
      return "unknown";
  }
}

void NetworkState::Add(const NetworkState& other) {
  known &= other.known;
  for (const auto& [name, value] : other.counters) {
    auto own = std::ranges::find(counters, name, &NamedCount::first);
    if (own == counters.end()) own = counters.insert(own, {name, 0});
    own->second += value;
  }
  planes.resize(std::max(planes.size(), other.planes.size()));
  for (size_t i = 0; i < other.planes.size(); ++i) {
    const PlaneState& added = other.planes[i];
    planes[i].state = std::max(planes[i].state, added.state);
    planes[i].tx_packets += added.tx_packets;
    planes[i].tx_bytes += added.tx_bytes;
    planes[i].lost_packets += added.lost_packets;
    planes[i].retirements += added.retirements;
  }
  paths += other.paths;
  paths_used += other.paths_used;
  paths_usable += other.paths_usable;
}

uint64_t NetworkState::Counter(const std::string& name) const {
  const auto found = std::ranges::find(counters, name, &NamedCount::first);
  return found != counters.end() ? found->second : 0;
}

uint64_t NetworkState::TxBytes() const {
  uint64_t bytes = 0;
  for (const PlaneState& plane : planes) bytes += plane.tx_bytes;
  return bytes;
}

NetworkState QueryNetwork(const Endpoint& endpoint) {
  const Device& device = endpoint.device();
  NetworkState network = {.known = device.library().has_extensions};
  if (!network.known) return network;
  for (const mrc_ext_counter& counter :
       QueryAll<mrc_ext_counter>([&](mrc_ext_counter*out, int capacity) {
         return device.library().mrc_ext_query_counters(device.context(),
                                                        nullptr, out, capacity);
       })) {
    network.counters.emplace_back(
        counter.name,
        counter.value - endpoint.baseline().Counter(counter.name));
  }
  // Ranks on one machine may share a GID, and so their paths.
  std::set<std::array<uint8_t, 16>> seen;
  for (const ibv_gid& gid : endpoint.partner_gids()) {
    if (seen.insert(std::bit_cast<std::array<uint8_t, 16>>(gid)).second) {
      network.Add(QueryPartner(device, gid));
    }
  }
  return network;
}

}  // namespace mrc::perf
