// The engine: what a controller does to it, and asks of it.

#include <algorithm>
#include <utility>

#include "engine/engine.h"
#include "policy/path_event.h"
#include "policy/steering.h"

namespace mrc {
namespace {

bool SameShape(const EvTable* a, const EvTable* b) {
  if (a == nullptr || b == nullptr) return a == b;
  return a->mode == b->mode && a->slots == b->slots;
}

// Returns whether `was_bad` changes. What is denied stays as it was.
bool Turns(const PathReport& report, std::vector<bool>::reference was_bad) {
  const bool bad = report.state >= PathState::kAssumedBad;
  if (report.state == PathState::kDenied || was_bad == bad) return false;
  was_bad = bad;
  return true;
}

}  // namespace

void Engine::Steer(std::shared_ptr<const share::Steering> steering) {
  steering_ = std::move(steering);
  enabled_ports_ = PlaneSet::FirstN(kMaxPlanes) - steering_->disabled_ports();
  open_ports_ = PlaneSet::FirstN(kMaxPlanes) - steering_->closed_ports();
  for (EnginePeer* peer : peer_order_) Steer(*peer);
  peer_ports_expiry_ = kLongAgo;  // So that every peer's carrier is set again.
  Transmit();
}

PeerKey Engine::KeyFor(const ConnectConfig& config) const {
  PeerKey key{.address = config.peer,
              .source = config.source.value_or(context_.address),
              .unused_planes = config.unused_planes};
  if (steering_ == nullptr) return key;
  if (steering_->FindEvPlan(config.ev_profile))
    key.ev_profile = config.ev_profile;
  if (steering_->FindTuning(config.cc_profile) != nullptr)
    key.cc_profile = config.cc_profile;
  return key;
}

std::unique_ptr<EnginePeer> Engine::NewPeer(const PeerKey& key) {
  const auto plan =
      key.ev_profile ? steering_->FindEvPlan(*key.ev_profile) : nullptr;
  auto peer = std::make_unique<EnginePeer>(context_, key.source, key.address,
                                           random_.Next(),
                                           plan ? plan->table : nullptr);
  peer->key = key;
  return peer;
}

EnginePeer* Engine::FindPeer(const IpAddress& address) const {
  const auto plain = peers_.find(PeerKey{address, context_.address});
  if (plain != peers_.end()) return plain->second.get();
  const auto other =
      std::ranges::find(peer_order_, address, &EnginePeer::address);
  return other == peer_order_.end() ? nullptr : *other;
}

// A profile that has left ONLINE under a QP stays as it was. Call UpdateCarrier
// next.
void Engine::Steer(EnginePeer& peer) {
  const PeerKey& key = peer.key;
  EvSet& evs = peer.framer.evs();
  const auto plan =
      key.ev_profile ? steering_->FindEvPlan(*key.ev_profile) : nullptr;
  if (plan && SameShape(plan->table.get(), evs.table())) {
    peer.ev_plan = plan;
    evs.Replace(plan->table);
  }
  if (key.cc_profile) {
    if (const auto* tuning = steering_->FindTuning(*key.cc_profile))
      peer.congestion->Tune(*tuning);
  }
  if (steering_ != nullptr || !key.unused_planes.empty()) {
    peer.health.Restrict(
        [&](PathId path) {
          if (peer.ev_plan) {
            const share::EvEntry* entry = peer.ev_plan->At(path);
            if (entry == nullptr || entry->denied) return true;
          }
          return key.unused_planes.contains(path.plane) ||
                 (steering_ && steering_->Denies(peer.address, evs, path));
        },
        peer.ev_plan ? peer.ev_plan->min_active : 0);
  }
  scheduler_.Update(peer);
}

void Engine::ReportChanges(EnginePeer& peer) {
  peer.reported_version = peer.health.version();
  if (!options_.on_path_event) return;
  const PeerReport report = peer.health.Report();
  const size_t planes = report.planes.size();
  peer.reported_bad.resize(planes + report.paths.size());
  const auto event_for = [&](const PathReport& one) {
    return share::PathEvent{
        .source = peer.source,
        .peer = peer.address,
        .plane = one.plane,
        .state = one.state == PathState::kSkip ? PathState::kGood : one.state};
  };

  PlaneSet turned;
  for (const PathReport& plane : report.planes) {
    if (!Turns(plane, peer.reported_bad[plane.plane.index()])) continue;
    turned.insert(plane.plane);
    options_.on_path_event(event_for(plane));
  }
  for (size_t i = 0; i < report.paths.size(); ++i) {
    if (!Turns(report.paths[i], peer.reported_bad[planes + i])) continue;
    share::PathEvent event = event_for(report.paths[i]);
    event.slot = i / planes;
    event.follows_plane = turned.contains(event.plane);
    const share::EvPlan* plan = peer.ev_plan.get();
    if (plan != nullptr &&
        (event.state == PathState::kGood ? plan->reports_good
                                         : plan->reports_bad)) {
      event.ev_profile = peer.key.ev_profile;
      event.ev = plan->At({event.plane, *event.slot})->value;
    }
    if (event.ev_profile || !event.follows_plane) options_.on_path_event(event);
  }
}

std::vector<Qpn> Engine::ListQps() const {
  std::vector<Qpn> numbers;
  numbers.reserve(qps_.size());
  for (const auto& [number, qp] : qps_) numbers.emplace_back(number);
  return numbers;
}

std::vector<PeerKey> Engine::ListPeers() const {
  std::vector<PeerKey> keys;
  keys.reserve(peer_order_.size());
  for (const EnginePeer* peer : peer_order_) keys.push_back(peer->key);
  return keys;
}

std::optional<share::QpStatus> Engine::Describe(Qpn qpn) const {
  const auto found = qps_.find(qpn.value());
  if (found == qps_.end()) return std::nullopt;
  const EngineQp& qp = *found->second;
  share::QpStatus status{qpn, qp.state(), std::nullopt, qp.error(), {}};
  if (qp.peer != nullptr) status.peer = qp.peer->address;
  status.counters.resize(QpCounters::kSize);
  for (size_t i = 0; i < QpCounters::kSize; ++i) {
    status.counters[i] = qp.counters()[static_cast<QpCounter>(i)];
  }
  return status;
}

std::optional<share::PeerStatus> Engine::Describe(const PeerKey& key) const {
  const auto found = peers_.find(key);
  if (found == peers_.end()) return std::nullopt;
  const EnginePeer& peer = *found->second;
  return share::PeerStatus{key.address, key.ev_profile,
                           peer.congestion->window(), peer.health.Report()};
}

}  // namespace mrc
