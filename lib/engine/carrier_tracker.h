// Tells each peer's paths which ports are up, at this end and at the other.

#ifndef MRC_ENGINE_CARRIER_TRACKER_H_
#define MRC_ENGINE_CARRIER_TRACKER_H_

#include "engine/endpoint_service.h"
#include "engine/path_monitor.h"
#include "engine/peer_policy.h"
#include "engine/peer_table.h"

namespace mrc {

class CarrierTracker {
 public:
  CarrierTracker(const EngineOptions& options, const TransportContext& context,
                 const PeerTable& peers, const PeerPolicy& policy,
                 EndpointService& endpoint, PathMonitor& monitor)
      : options_(options),
        context_(context),
        peers_(peers),
        policy_(policy),
        endpoint_(endpoint),
        monitor_(monitor) {}

  // Those that have carrier and are enabled.
  PlaneSet ports_up() const { return ports_up_; }

  void OnLinkState(const LinkState& state);
  void OnNewPeer(EnginePeer& peer);
  // Has the next OnLinkState visit every peer.
  void Invalidate() { reports_expire_ = kLongAgo; }
  // When OnLinkState is due, given the link's last state.
  Instant deadline(const LinkState& state) const {
    return state.network_version != network_version_ ? kLongAgo : NextVisit();
  }

 private:
  Instant NextVisit() const;
  void Visit(EnginePeer& peer);

  const EngineOptions& options_;
  const TransportContext& context_;
  const PeerTable& peers_;
  const PeerPolicy& policy_;
  EndpointService& endpoint_;
  PathMonitor& monitor_;
  PlaneSet ports_up_ = PlaneSet::FirstN(options_.info.planes);
  uint32_t network_version_ = 0;
  uint64_t reports_version_ = 0;
  Instant reports_expire_ = kNever;
  Instant rest_until_ = kLongAgo;
};

}  // namespace mrc

#endif  // MRC_ENGINE_CARRIER_TRACKER_H_
