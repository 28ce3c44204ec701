// Endpoint operations, which go between nodes on QP 2: port status updates, and
// answers to EV probes (7.3, 7.4.7, 7.4.8).

#ifndef MRC_ENGINE_ENDPOINT_SERVICE_H_
#define MRC_ENGINE_ENDPOINT_SERVICE_H_

#include <cstdint>

#include "engine/peer_ports.h"
#include "transport/peer.h"
#include "wire/parser.h"

namespace mrc {

class EndpointService {
 public:
  EndpointService(TransportContext& context, PeerPorts& peer_ports);

  // Every process at an address hears a request, and one of them answers it.
  // `peer` is its sender, if a QP is connected there.
  void Hear(const wire::Packet& packet);
  void Answer(const wire::Packet& packet, Peer* peer);
  // Answers a marked probe for a QP that is not connected to its sender.
  void Greet(const wire::Packet& probe, const wire::Greeting& greeting);

  // Our ports are announced when they change, and then from time to time, since
  // an update may be lost and a report lapses.
  PlaneSet carrier() const { return carrier_; }
  void SetCarrier(PlaneSet carrier);
  bool AnyPortDown() const { return carrier_ != all_ports_; }
  Instant next_announcement() const { return next_announcement_; }
  // When one is due, call Announce for each peer, and then OnAnnounced.
  void Announce(Peer& peer);
  void OnAnnounced();

 private:
  TransportContext& context_;
  PeerPorts& peer_ports_;
  const PlaneSet all_ports_;
  PlaneSet carrier_;
  Instant next_announcement_ = kNever;
  Duration interval_{};
  uint16_t next_id_ = 0;
};

}  // namespace mrc

#endif  // MRC_ENGINE_ENDPOINT_SERVICE_H_
