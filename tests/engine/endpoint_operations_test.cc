// EV probes and port status updates, which go between nodes on QP 2.

#include "engine/scripted_peer.h"

namespace mrc::test {
namespace {

using wire::EndpointOp;

class EndpointOperations : public RequesterTest {
 protected:
  wire::Packet Request(EndpointOp op, uint32_t port_mask = 0) {
    wire::Packet packet = PacketOf(Opcode::kEndpointRequest, Psn(0xBEEF));
    packet.bth.dest_qpn = kEndpointQpn;
    packet.endpoint_request = {op, port_mask, wire::Timestamp{0x1234}};
    return packet;
  }
  uint32_t PlanesOfAWrite() {
    TakeWrites();
    Write(64);
    PlaneSet planes;
    for (const Sent& sent : TakeWrites()) planes.insert(sent.plane);
    return planes.bits();
  }
};
MRC_IN_BOTH_MODES(EndpointOperations);

TEST_P(EndpointOperations, AnEvProbeIsAnsweredEvenForANodeWithNoQp) {
  Start();
  for (const int host : {1, 2}) {
    Feed(Request(EndpointOp::kEvProbe), {.from_host = host});
    const Sent sent = TakeOne(Opcode::kEndpointResponse);
    EXPECT_EQ(sent.destination, sim_->host(host).address());
    EXPECT_EQ(sent.bth.dest_qpn, kEndpointQpn);
    EXPECT_EQ(sent.bth.psn, Psn(0xBEEF));
    EXPECT_EQ(sent.endpoint_response.op, EndpointOp::kEvProbe);
    EXPECT_EQ(sent.endpoint_response.timestamp, 0x1234);
    EXPECT_EQ(sent.traffic_class.dscp(), wire::DscpMap{}.control);
  }
}

TEST_P(EndpointOperations, ARequestThatIsNotForQp2IsNotAnswered) {
  Start();
  wire::Packet packet = Request(EndpointOp::kEvProbe);
  packet.bth.dest_qpn = Qpn(3);
  Feed(packet);
  EXPECT_TRUE(Take(Opcode::kEndpointResponse).empty());
}

TEST_P(EndpointOperations, APortStatusUpdateKeepsTrafficOffThePeersDeadPorts) {
  for (const int first_bit : {0, 1}) {
    config_.settings.first_port_bit = first_bit;
    config_.engines_per_host = 2;
    setup_.engine = first_bit;
    Start();
    Feed(Request(EndpointOp::kPortStatus, 0b01101110 << first_bit));
    EXPECT_EQ(TakeOne(Opcode::kEndpointResponse).endpoint_response.op,
              EndpointOp::kPortStatus);
    EXPECT_EQ(PlanesOfAWrite(), 0b01101110U);
    Feed(Request(EndpointOp::kPortStatus, 0xFF << first_bit));
    EXPECT_EQ(PlanesOfAWrite(), 0xFFU);
  }
}

TEST_P(EndpointOperations, AnUpdateAppliesOnlyToItsSenderAndLapses) {
  Start();
  Feed(Request(EndpointOp::kPortStatus, 0x0F), {.from_host = 2});
  Feed(Request(EndpointOp::kPortStatus, 0xFC));
  const auto state = [&](int plane) {
    return end_->engine()
        .reporter()
        .Paths(sim_->host(1).address())
        .planes.at(plane)
        .state;
  };
  EXPECT_EQ(state(0), PathState::kDown);
  EXPECT_EQ(state(7), PathState::kGood);
  sim_->RunFor(PeerPorts::kLifetime);
  EXPECT_NE(state(0), PathState::kDown);
}

TEST_P(EndpointOperations, LossOfCarrierIsAnnouncedOnAWorkingPort) {
  config_.settings.first_port_bit = 1;
  Start();
  Take(Opcode::kEndpointRequest);
  SetFaults(*sim_, "plane0/host0:down");
  Settle();
  const std::vector<Sent> updates = Take(Opcode::kEndpointRequest);
  ASSERT_FALSE(updates.empty());
  for (const Sent& sent : updates) {
    EXPECT_NE(sent.plane, PlaneId(0));
    EXPECT_EQ(sent.bth.dest_qpn, kEndpointQpn);
    EXPECT_EQ(sent.endpoint_request.op, EndpointOp::kPortStatus);
    EXPECT_EQ(sent.endpoint_request.port_mask, 0xFEU << 1);
    EXPECT_EQ(sent.traffic_class.dscp(), wire::DscpMap{}.control);
  }
}

}  // namespace
}  // namespace mrc::test
