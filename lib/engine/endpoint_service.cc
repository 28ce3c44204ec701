#include "engine/endpoint_service.h"

#include <algorithm>

namespace mrc {
namespace {

constexpr Duration kFirstInterval = 1ms;
constexpr Duration kLastInterval = PeerPorts::kLifetime / 4;
// One path could be dead.
constexpr int kCopies = 2;

}  // namespace

EndpointService::EndpointService(TransportContext& context,
                                 PeerPorts& peer_ports)
    : context_(context),
      peer_ports_(peer_ports),
      all_ports_(PlaneSet::FirstN(context.settings.plan.planes)),
      carrier_(all_ports_) {}

void EndpointService::Hear(const wire::Packet& packet) {
  const wire::EndpointRequest& request = packet.endpoint_request;
  if (request.op == wire::EndpointOp::kPortStatus) {
    const PlaneSet up(request.port_mask >> context_.settings.first_port_bit);
    peer_ports_.Post(packet.source, all_ports_ - up, context_.now);
  }
}

void EndpointService::Answer(const wire::Packet& packet, Peer* peer) {
  const wire::EndpointRequest& request = packet.endpoint_request;
  const Framer framer(context_, packet.destination, packet.source);
  const std::optional<PathId> path =
      peer != nullptr ? peer->ReplyPath(packet.plane, packet.udp_port, false)
                      : framer.evs().Reverse(packet.plane, packet.udp_port);
  if (!path) return;
  // It is answered in the instant of its arrival, so the service time is zero.
  framer.SendControl(
      *path,
      {.opcode = wire::Opcode::kEndpointResponse,
       .dest_qpn = kEndpointQpn,
       .psn = Psn(packet.bth.psn.value() & 0xFFFF)},
      wire::EndpointResponse{
          request.op,
          wire::ReplyTimestamp(request.timestamp,
                               context_.now - context_.received_at())});
}

void EndpointService::Greet(const wire::Packet& probe,
                            const wire::Greeting& greeting) {
  const Framer framer(context_, probe.destination, probe.source);
  framer.SendControl(framer.evs().Reverse(probe.plane, probe.udp_port),
                     wire::Greeting::BthTo(probe.probe.sender()), greeting);
}

void EndpointService::SetCarrier(PlaneSet carrier) {
  carrier_ = carrier;
  next_announcement_ = context_.now;
  interval_ = kFirstInterval;
}

void EndpointService::Announce(Peer& peer) {
  const wire::EndpointRequest request{
      .op = wire::EndpointOp::kPortStatus,
      .port_mask = carrier_.bits() << context_.settings.first_port_bit};
  for (int i = 0; i < kCopies; ++i) {
    if (const auto path = peer.reply_sprayer.Next(peer.health, carrier_)) {
      peer.framer.SendControl(*path,
                              {.opcode = wire::Opcode::kEndpointRequest,
                               .dest_qpn = kEndpointQpn,
                               .psn = Psn(next_id_++)},
                              request);
    }
  }
}

void EndpointService::OnAnnounced() {
  const bool settled = interval_ == kLastInterval && !AnyPortDown();
  next_announcement_ = settled ? kNever : context_.now + interval_;
  interval_ = std::min(4 * interval_, kLastInterval);
}

}  // namespace mrc
