// One QP of a real engine, whose peer is the test: it feeds hand-made packets
// in and reads what comes out.

#ifndef MRC_TESTS_ENGINE_SCRIPTED_PEER_H_
#define MRC_TESTS_ENGINE_SCRIPTED_PEER_H_

#include <gmock/gmock.h>

#include <list>
#include <optional>
#include <set>
#include <vector>

#include "engine/harness.h"

namespace mrc::test {

inline constexpr wire::DscpMap kDscp;

// A packet that the engine sent.
struct Sent : wire::Packet {
  uint32_t entropy() const {
    return wire::PackEntropy(udp_port, flow_label, false);
  }

  Bytes data;  // Its payload.
  wire::TrafficClass traffic_class;
  uint16_t dest_port;
  int path;  // As PeerReport numbers them.
  Instant time;
};

// How a packet from the peer arrives.
struct Via {
  wire::Ev ev{PlaneId(3), 0xC123, 0x4567};
  uint8_t dscp = wire::DscpMap{}.trimmable;
  wire::Ecn ecn = wire::Ecn::kCapable;
  int from_host = 1;
  int to_host = 0;
};

// The parameter is TransportSettings::strict. Packets are named by their index:
// the distance of their PSN from the first.
class ScriptedPeer : public testing::TestWithParam<bool> {
 protected:
  using Opcode = wire::Opcode;

  static constexpr uint32_t kMtu = 256;
  static constexpr Qpn kPeerQpn{0x012345};
  // Every test crosses the wrap.
  static constexpr Psn kFirst{0xFFFFFD};

  ScriptedPeer();
  static bool strict() { return GetParam(); }

  // Call after any change to config_ or setup_. Starts afresh if called again.
  void Start();
  // Long enough for the engine to answer, and far shorter than a round trip.
  void Settle() { sim_->RunFor(2us); }

  wire::TxFrame Frame(const wire::Packet& packet, const Via& via = {});
  // These packets make one batch, which the next Settle delivers.
  void Queue(const Bytes& frame, PlaneId plane = PlaneId(0));
  void Queue(const wire::Packet& packet, const Via& via = {});
  void Feed(const wire::Packet& packet, const Via& via = {});
  void FeedTrimmed(const wire::Packet& packet, uint8_t dscp);

  // What was sent with this opcode since it was last taken.
  std::vector<Sent> Take(Opcode opcode);
  std::vector<Sent> TakeWrites();
  // Fails the test unless there is exactly one.
  Sent TakeOne(Opcode opcode);
  // SACKs, NACKs and ACKs.
  size_t TakeReplyCount();
  static std::vector<int> Indexes(const std::vector<Sent>& packets);

  uint64_t Count(EngineCounter counter) {
    return end_->engine().reporter().counters[counter];
  }
  wire::Packet PacketOf(Opcode opcode, Psn psn = Psn());

  sim::Config config_;
  QpSetup setup_;
  std::optional<sim::Simulation> sim_;
  std::optional<Buffer> buffer_;
  std::optional<Endpoint> end_;
  std::vector<Sent> all_writes_;

 private:
  std::list<Sent> sent_;
};

// For the engine as responder.
class ResponderTest : public ScriptedPeer {
 protected:
  // A Write of one MTU into the buffer's slot of this index.
  wire::Packet Data(int index, Opcode opcode = Opcode::kWriteOnly);
  // The same with AR set.
  wire::Packet Ar(int index, Opcode opcode = Opcode::kWriteOnly);
  bool Placed(int index);

 private:
  const Bytes payloads_ = RandomBytes(8192, 1);
};

// For the engine as requester.
class RequesterTest : public ScriptedPeer {
 protected:
  // Posts one message of this many full packets, and lets them leave.
  void Write(int packets, std::optional<uint32_t> immediate = std::nullopt);
  // The last transmission of a packet.
  const Sent& Latest(int index);

  // Notes that the packets from `first` to `last` have arrived, and returns the
  // SACK that `last` would set off.
  wire::Packet SackOf(int first, int last);
  wire::Packet NackOf(int index, wire::NackReason reason);
  wire::Packet AckOf(int index, uint32_t msn,
                     wire::Syndrome syndrome = wire::Syndrome::kAck);
  // The SACK that answers a probe, given what has arrived.
  wire::Packet AnswerTo(const Sent& probe);

  PathReport PathOf(const Sent& packet);

 private:
  wire::Packet SackFor(const Sent& trigger);

  std::set<int> arrived_;
};

#define MRC_IN_BOTH_MODES(Suite)                                            \
  INSTANTIATE_TEST_SUITE_P(, Suite, testing::Bool(), [](const auto& info) { \
    return info.param ? "Strict" : "Lenient";                               \
  })

}  // namespace mrc::test

#endif  // MRC_TESTS_ENGINE_SCRIPTED_PEER_H_
