#include "engine/peer_policy.h"

#include <utility>

namespace mrc {

void PeerPolicy::Set(std::shared_ptr<const control::Steering> steering) {
  steering_ = std::move(steering);
  enabled_ports_ = PlaneSet::FirstN(kMaxPlanes) - steering_->disabled_ports();
  open_ports_ = PlaneSet::FirstN(kMaxPlanes) - steering_->closed_ports();
}

PeerKey PeerPolicy::KeyFor(const ConnectConfig& config) const {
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

std::unique_ptr<EnginePeer> PeerPolicy::NewPeer(const PeerKey& key,
                                                uint64_t seed) const {
  const auto plan =
      key.ev_profile ? steering_->FindEvPlan(*key.ev_profile) : nullptr;
  auto peer = std::make_unique<EnginePeer>(context_, key.source, key.address,
                                           seed, plan ? plan->table : nullptr);
  peer->key = key;
  Apply(*peer);
  return peer;
}

void PeerPolicy::Apply(EnginePeer& peer) const {
  const PeerKey& key = peer.key;
  EvSet& evs = peer.framer.evs();
  const auto plan =
      key.ev_profile ? steering_->FindEvPlan(*key.ev_profile) : nullptr;
  if (plan && evs.Fits(plan->table.get())) {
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
            const control::EvEntry* entry = peer.ev_plan->At(path);
            if (entry == nullptr || entry->denied) return true;
          }
          return key.unused_planes.contains(path.plane) ||
                 (steering_ && steering_->Denies(peer.address, evs, path));
        },
        peer.ev_plan ? peer.ev_plan->min_active : 0);
  }
}

}  // namespace mrc
