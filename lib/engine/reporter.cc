#include "engine/reporter.h"

#include <iterator>

namespace mrc {

void Reporter::AppendCounters(std::vector<NamedCounter>& out) const {
  QpCounters total = qps.past_counters();
  for (const auto& [qpn, qp] : qps.all()) total += qp->counters();
  AppendNamed(total, out);

  static constexpr const char* kNames[] = {
      "dropped_not_mrc",       "dropped_malformed",  "dropped_bad_icrc",
      "dropped_wrong_address", "dropped_wrong_pkey", "dropped_unknown_qp",
      "endpoint_requests",     "endpoint_responses"};
  static_assert(std::size(kNames) == Counters<EngineCounter>::kSize);
  for (size_t i = 0; i < std::size(kNames); ++i) {
    out.push_back({kNames[i], counters[static_cast<EngineCounter>(i)]});
  }
  options.link->AppendCounters(out);
}

void Reporter::AddPlaneTraffic(std::vector<PathReport>& total) const {
  Merge(peers.past_traffic(), total);
  for (const EnginePeer* peer : peers.all()) {
    Merge(peer->health.Report().planes, total);
  }
}

PeerReport Reporter::Paths(const IpAddress& peer) const {
  const EnginePeer* found = peers.FindAny(peer, options.info.address);
  return found == nullptr ? PeerReport{} : found->health.Report();
}

std::vector<Qpn> Reporter::ListQps() const {
  std::vector<Qpn> numbers;
  numbers.reserve(qps.all().size());
  for (const auto& [number, qp] : qps.all()) numbers.emplace_back(number);
  return numbers;
}

std::vector<PeerKey> Reporter::ListPeers() const {
  std::vector<PeerKey> keys;
  keys.reserve(peers.all().size());
  for (const EnginePeer* peer : peers.all()) keys.push_back(peer->key);
  return keys;
}

std::optional<control::QpStatus> Reporter::Describe(Qpn qpn) const {
  const EngineQp* found = qps.Find(qpn);
  if (found == nullptr) return std::nullopt;
  const EngineQp& qp = *found;
  control::QpStatus status{qpn, qp.state(), std::nullopt, qp.error(), {}};
  if (qp.peer != nullptr) status.peer = qp.peer->address;
  status.counters.resize(QpCounters::kSize);
  for (size_t i = 0; i < QpCounters::kSize; ++i) {
    status.counters[i] = qp.counters()[static_cast<QpCounter>(i)];
  }
  return status;
}

std::optional<control::PeerStatus> Reporter::Describe(
    const PeerKey& key) const {
  const EnginePeer* found = peers.Find(key);
  if (found == nullptr) return std::nullopt;
  const EnginePeer& peer = *found;
  return control::PeerStatus{key.address, key.ev_profile,
                             peer.congestion->window(), peer.health.Report()};
}

}  // namespace mrc
