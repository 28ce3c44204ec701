// Applies a controller's profiles and denials to an engine's peers.

#ifndef MRC_ENGINE_PEER_POLICY_H_
#define MRC_ENGINE_PEER_POLICY_H_

#include <memory>

#include "engine/entries.h"
#include "policy/steering.h"

namespace mrc {

class PeerPolicy {
 public:
  explicit PeerPolicy(TransportContext& context) : context_(context) {}

  // Apply must follow for each peer.
  void Set(std::shared_ptr<const control::Steering> steering);
  PlaneSet enabled_ports() const { return enabled_ports_; }
  PlaneSet open_ports() const { return open_ports_; }

  PeerKey KeyFor(const ConnectConfig& config) const;
  std::unique_ptr<EnginePeer> NewPeer(const PeerKey& key, uint64_t seed) const;
  // A profile that has left ONLINE under a QP stays as it was. The peer's
  // carrier must then be set again.
  void Apply(EnginePeer& peer) const;

 private:
  TransportContext& context_;
  std::shared_ptr<const control::Steering> steering_;
  PlaneSet enabled_ports_ = PlaneSet::FirstN(kMaxPlanes);
  PlaneSet open_ports_ = enabled_ports_;
};

}  // namespace mrc

#endif  // MRC_ENGINE_PEER_POLICY_H_
