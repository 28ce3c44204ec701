#include "engine/carrier_tracker.h"

#include <algorithm>

namespace mrc {
namespace {

// Any peer can cause a visit to all of them, by a port status update.
constexpr Duration kRestPerPeer = 1us;

}  // namespace

void CarrierTracker::OnLinkState(const LinkState& state) {
  if (const PlaneSet up = state.carrier & policy_.enabled_ports();
      up != ports_up_) {
    ports_up_ = up;
    if (options_.on_carrier) options_.on_carrier(up);
  }
  if (state.network_version != network_version_) {
    network_version_ = state.network_version;
    Invalidate();
    if (options_.on_network_change) options_.on_network_change();
  }
  if ((state.carrier & policy_.open_ports()) != endpoint_.carrier()) {
    endpoint_.SetCarrier(state.carrier & policy_.open_ports());
  } else if (context_.now < NextVisit()) {
    return;
  }
  rest_until_ = context_.now + kRestPerPeer * std::ssize(peers_.all());
  reports_version_ = options_.peer_ports->version();
  reports_expire_ = kNever;
  for (EnginePeer* peer : peers_.all()) Visit(*peer);
}

void CarrierTracker::OnNewPeer(EnginePeer& peer) {
  Visit(peer);
  if (endpoint_.AnyPortDown()) endpoint_.SetCarrier(endpoint_.carrier());
}

Instant CarrierTracker::NextVisit() const {
  return options_.peer_ports->version() == reports_version_
             ? reports_expire_
             : std::min(reports_expire_, rest_until_);
}

void CarrierTracker::Visit(EnginePeer& peer) {
  const PeerPorts::Report report =
      options_.peer_ports->Find(peer.address, context_.now);
  reports_expire_ = std::min(reports_expire_, report.expires);
  const PlaneSet unusable =
      options_.link->UnusablePlanes(peer.source, peer.address);
  peer.health.SetCarrier(endpoint_.carrier(),
                         PlaneSet(report.down.bits() | unusable.bits()));
  monitor_.Update(peer);
}

}  // namespace mrc
