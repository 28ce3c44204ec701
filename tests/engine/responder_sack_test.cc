// What the responder accepts, and the SACKs and NACKs that it answers with.

#include "engine/scripted_peer.h"

namespace mrc::test {
namespace {

using testing::IsEmpty;
using wire::NackReason;

class Responder : public ResponderTest {
 protected:
  wire::Sack SackAfter(const wire::Packet& packet, const Via& via = {}) {
    Feed(packet, via);
    return TakeOne(Opcode::kSack).sack;
  }
  // The packets that a SACK's bitmap reports beyond cack_psn.
  static std::set<int> Reported(const wire::Sack& sack) {
    std::set<int> indexes;
    for (int bit = 0; bit < 64; ++bit) {
      const Psn psn = sack.cack_psn + sack.bitmap_offset + bit;
      if ((sack.bitmap >> bit & 1) != 0 && psn > sack.cack_psn)
        indexes.insert(psn - kFirst);
    }
    return indexes;
  }
};
MRC_IN_BOTH_MODES(Responder);

TEST_P(Responder, PlacesANewPacketOnArrivalInAnyOrder) {
  Start();
  Feed(Data(2, Opcode::kWriteLast));
  EXPECT_TRUE(Placed(2));
  Feed(Data(4, Opcode::kWriteMiddle));
  Feed(Data(0, Opcode::kWriteFirst));
  EXPECT_TRUE(Placed(4) && Placed(0));
  EXPECT_TRUE(IsBlank(buffer_->data() + kMtu, kMtu));
  EXPECT_EQ(end_->count(QpCounter::kPacketsReceived), 3U);
  EXPECT_EQ(end_->count(QpCounter::kOutOfOrder), 2U);
}

TEST_P(Responder, AcknowledgesADuplicateWithoutExecutingItAgain) {
  Start();
  end_->PostReceives(2);
  Feed(Ar(0, Opcode::kWriteOnlyImm));
  Feed(Ar(2));
  buffer_->Clear();
  const ByteUnits counted = Take(Opcode::kSack).back().sack.received_bytes;
  TakeReplyCount();

  for (const int index : {0, 2}) {
    const wire::Sack sack = SackAfter(Data(index, Opcode::kWriteOnlyImm));
    EXPECT_EQ(sack.ack_psn_offset, index);
    EXPECT_EQ(sack.received_bytes, counted);
    EXPECT_EQ(TakeOne(Opcode::kAck).bth.psn, kFirst);
  }
  EXPECT_TRUE(buffer_->blank());
  EXPECT_EQ(end_->receives.size(), 1U);
  EXPECT_EQ(end_->count(QpCounter::kDuplicates), 2U);
}

TEST_P(Responder, DropsAPsnOutsideTheWindowSilently) {
  setup_.connect.mpr = 1;
  Start();
  for (const int index : {128, 129, (1 << 23) - 1, 1 << 23}) Feed(Ar(index));
  EXPECT_EQ(TakeReplyCount(), 0U);
  EXPECT_TRUE(buffer_->blank());
  EXPECT_EQ(end_->count(QpCounter::kOutsideWindow), 4U);
  Feed(Data(127));
  Feed(Data(0));
  Feed(Data(128));
  EXPECT_TRUE(Placed(127) && Placed(128));
}

TEST_P(Responder, NacksAPsnOutsideTheWindowIfSetTo) {
  config_.settings.nack_outside_window = true;
  setup_.connect.mpr = 1;
  Start();
  Feed(Data(128));
  EXPECT_EQ(TakeOne(Opcode::kNack).nack.reason, NackReason::kPsnOutOfWindow);
}

TEST_P(Responder, ADuplicateBeyondTheReachOfTheOffsetAcknowledgesNothingNew) {
  Start();
  Feed(Data(0));
  Feed(Ar(-65531));
  EXPECT_TRUE(IsBlank(buffer_->data() + kMtu, buffer_->size() - kMtu));
  for (const Sent& sent : Take(Opcode::kSack))
    EXPECT_LE(sent.sack.ack_psn_offset, 0);
}

TEST_P(Responder, SacksOnArOnCeAndOnARetransmissionButNotOtherwise) {
  Start();
  Feed(Data(0));
  EXPECT_THAT(Take(Opcode::kSack), IsEmpty());
  EXPECT_EQ(SackAfter(Ar(1)).mark, wire::PathMark::kNone);
  EXPECT_EQ(SackAfter(Data(2), {.ecn = wire::Ecn::kCongested}).mark,
            wire::PathMark::kSkipOnce);
  wire::Packet again = Data(3);
  again.bth.retransmit = true;
  Feed(again);
  EXPECT_TRUE(TakeOne(Opcode::kSack).bth.retransmit);
}

TEST_P(Responder, SacksAbove16KibCountingEachPacketAsAtLeast1Kib) {
  Start();
  for (int index = 0; index < 34; ++index) {
    Feed(Data(index));
    EXPECT_EQ(Take(Opcode::kSack).size(), index % 17 == 16 ? 1U : 0U) << index;
  }
}

TEST_P(Responder, SacksAndAcksAgainWhenTheHolesBeforeAnArPacketClose) {
  Start();
  EXPECT_EQ(SackAfter(Ar(2)).cack_psn, kFirst - 1);
  Feed(Data(0));
  Feed(Data(5));
  TakeReplyCount();
  EXPECT_EQ(SackAfter(Data(1)).cack_psn, kFirst + 2);
  const Sent ack = TakeOne(Opcode::kAck);
  EXPECT_EQ(ack.bth.psn, kFirst + 2);
  EXPECT_EQ(ack.aeth.msn, Msn(3));
}

TEST_P(Responder, MergesTheRepliesToABatchUnlessStrict) {
  Start();
  for (int index = 0; index < 4; ++index) Queue(Ar(index));
  Settle();
  const std::vector<Sent> sacks = Take(Opcode::kSack);
  EXPECT_EQ(sacks.size(), strict() ? 4U : 1U);
  EXPECT_THAT(Indexes(sacks), testing::Contains(3));
  EXPECT_THAT(Indexes(Take(Opcode::kAck)), testing::Contains(3));

  for (int index = 4; index < 8; ++index)
    Queue(Data(index), {.ecn = wire::Ecn::kCongested});
  Settle();
  EXPECT_EQ(Take(Opcode::kSack).size(), 4U) << "each mark is reported";
}

TEST_P(Responder, ASackReportsEverythingThatHasArrived) {
  Start();
  for (const int index : {0, 1, 3, 40}) Feed(Data(index));
  Feed(Ar(6));
  const Sent sent = TakeOne(Opcode::kSack);
  EXPECT_EQ(sent.bth.dest_qpn, kPeerQpn);
  EXPECT_EQ(sent.bth.psn, kFirst + 1);
  EXPECT_EQ(sent.traffic_class.dscp(), kDscp.control);
  EXPECT_EQ(sent.plane, Via{}.ev.plane);
  EXPECT_EQ(sent.sack.cack_psn, kFirst + 1);
  EXPECT_EQ(sent.sack.ack_psn_offset, 5);
  EXPECT_EQ(Reported(sent.sack), (std::set{3, 6, 40}));
  EXPECT_EQ(sent.sack.ooo_count, 3);
  EXPECT_EQ(sent.sack.received_bytes, ByteUnits((5 * (kMtu + 84) + 255) / 256));
  EXPECT_EQ(sent.sack.entropy, 0x4567C123U);
  EXPECT_EQ(sent.sack.source_id, kPeerQpn.low16());
  EXPECT_EQ(sent.sack.dest_id, end_->qp().qpn().low16());
  EXPECT_EQ(sent.sack.mpr, 0);
  EXPECT_EQ(sent.sack.penalty, 0);
}

TEST_P(Responder, SuccessiveSacksCoverArrivalsFarBeyondAHole) {
  Start();
  std::set<int> fed;
  for (int index = 1; index < 400; ++index) {
    if (index % 7 == 0) continue;
    Feed(index == 398 ? Ar(index) : Data(index));
    fed.insert(index);
  }
  std::set<int> reported;
  for (const Sent& sent : Take(Opcode::kSack)) {
    reported.merge(Reported(sent.sack));
    reported.insert(sent.sack.cack_psn + sent.sack.ack_psn_offset - kFirst);
  }
  EXPECT_EQ(reported, fed);
}

TEST_P(Responder, FollowsTheSettingsForWhatTheSpecificationLeavesOpen) {
  config_.settings.entropy_port_high = true;
  config_.settings.responder_in_spdcid = true;
  config_.settings.reliability_pkey = 0x1234;
  config_.settings.udp_port = 5000;
  Start();
  Feed(Ar(0));
  const Sent sent = TakeOne(Opcode::kSack);
  EXPECT_EQ(sent.sack.entropy, 0xC1234567U);
  EXPECT_EQ(sent.sack.dest_id, kPeerQpn.low16());
  EXPECT_EQ(sent.bth.pkey, 0x1234);
  EXPECT_EQ(sent.dest_port, 5000);
  EXPECT_EQ(TakeOne(Opcode::kAck).bth.pkey, wire::kDefaultPkey);
}

TEST_P(Responder, EchoesNoFlowLabelOverIpv4) {
  config_.ipv4 = true;
  Start();
  EXPECT_EQ(SackAfter(Ar(0)).entropy, 0xC123U);
}

// Virtual time stands still within a turn, so the service time is zero.
TEST_P(Responder, EchoesATimestampAndOtherwiseReportsServiceTime) {
  Start();
  wire::Packet packet = Ar(0);
  packet.bth.has_timestamp = true;
  packet.write.timestamp = wire::Timestamp{0x1234};
  EXPECT_EQ(SackAfter(packet).timestamp, 0x1234);
  packet.write.timestamp = wire::Timestamp{0x4321, true};
  EXPECT_EQ(SackAfter(packet).timestamp, 0x4321);
  EXPECT_EQ(SackAfter(Ar(1)).timestamp, 0);
}

TEST_P(Responder, NacksATrimmedPacketAndDoesNotCountIt) {
  Start();
  wire::Packet packet = Data(1);
  packet.bth.has_timestamp = packet.bth.retransmit = true;
  packet.write.timestamp = wire::Timestamp{0x1234};
  FeedTrimmed(packet, kDscp.trimmed);
  const Sent sent = TakeOne(Opcode::kNack);
  EXPECT_EQ(sent.nack.reason, NackReason::kTrimmed);
  EXPECT_EQ(sent.nack.psn, kFirst + 1);
  EXPECT_EQ(sent.bth.psn, kFirst + 1);
  EXPECT_TRUE(sent.bth.retransmit);
  EXPECT_EQ(sent.nack.entropy, 0x4567C123U);
  EXPECT_EQ(sent.nack.timestamp, 0x1234);
  EXPECT_EQ(sent.udp_length, 48 + kMtu);
  EXPECT_EQ(sent.traffic_class.dscp(), kDscp.control);

  FeedTrimmed(packet, kDscp.trimmed_last_hop);
  EXPECT_EQ(TakeOne(Opcode::kNack).nack.reason, NackReason::kTrimmedLastHop);
  EXPECT_TRUE(buffer_->blank());
  const wire::Sack sack = SackAfter(Ar(0));
  EXPECT_EQ(sack.cack_psn, kFirst);
  EXPECT_EQ(sack.ooo_count, 0);
  EXPECT_EQ(sack.received_bytes, ByteUnits(2));
}

TEST_P(Responder, TakesAWholePacketInATrimmedClassUnlessStrict) {
  Start();
  Feed(Data(0), {.dscp = kDscp.trimmed_last_hop});
  EXPECT_EQ(Placed(0), !strict());
  EXPECT_EQ(Take(Opcode::kNack).size(), strict() ? 1U : 0U);
}

TEST_P(Responder, WritesTheBitmapInTheOrderThatTheSettingsSay) {
  config_.settings.bitmap_msb_first = true;
  Start();
  EXPECT_EQ(SackAfter(Ar(1)).bitmap, uint64_t{0b101} << 61);
}

// A trimmed packet has no ICRC, so damage to it must not be fatal.
TEST_P(Responder, ATrimmedPacketWithABadOpcodeLeavesTheQpAlone) {
  Start();
  FeedTrimmed(PacketOf(Opcode{0xC4}, kFirst), kDscp.trimmed);
  FeedTrimmed(PacketOf(Opcode::kAck, kFirst), kDscp.trimmed);
  Feed(Data(0));
  EXPECT_TRUE(Placed(0));
  EXPECT_EQ(end_->qp().state(), QpState::kSending);
}

TEST_P(Responder, NacksAnEarlyPacketThatItHasNoRoomToHold) {
  config_.max_held_packets = 2;
  setup_.queues.ordered_placement = true;
  Start();
  for (const int index : {1, 2, 3}) Feed(Data(index));
  const Sent sent = TakeOne(Opcode::kNack);
  EXPECT_EQ(sent.nack.reason, NackReason::kNoPacketBuffer);
  EXPECT_EQ(sent.nack.psn, kFirst + 3);
  EXPECT_TRUE(buffer_->blank());
  EXPECT_EQ(SackAfter(Ar(0)).cack_psn, kFirst + 2);
  EXPECT_TRUE(Placed(0) && Placed(1) && Placed(2));
}

TEST_P(Responder, AnswersAProbeWithASackThatNamesIt) {
  Start();
  Feed(Data(0));
  Feed(Data(2));
  TakeReplyCount();
  wire::Packet probe = PacketOf(Opcode::kProbe, Psn(0x777777));
  probe.probe = {0xBEEF, kPeerQpn.low16(), end_->qp().qpn().low16(),
                 wire::Timestamp{0x1234}};
  Feed(probe, {.ecn = wire::Ecn::kCongested});
  const Sent sent = TakeOne(Opcode::kSack);
  EXPECT_NE(sent.bth.psn, probe.bth.psn);
  EXPECT_TRUE(sent.sack.answers_probe);
  EXPECT_EQ(static_cast<uint16_t>(sent.sack.ack_psn_offset), 0xBEEF);
  EXPECT_EQ(sent.sack.cack_psn, kFirst);
  EXPECT_EQ(Reported(sent.sack), std::set{2});
  EXPECT_EQ(sent.sack.entropy, 0x4567C123U);
  EXPECT_EQ(sent.sack.mark, wire::PathMark::kSkipOnce);
  EXPECT_EQ(sent.sack.timestamp, 0x1234);
  EXPECT_EQ(Take(Opcode::kAck).size(), strict() ? 0U : 1U);
}

TEST_P(Responder, ShrinksADynamicMprUnderBacklogButNeverToZero) {
  setup_.connect.mpr = 16;
  setup_.connect.dynamic_mpr = true;
  Start();
  EXPECT_EQ(SackAfter(Ar(0)).mpr, 16);
  sim_->host(0).core().link().set_backlog(1);
  const int reduced = SackAfter(Ar(1)).mpr;
  EXPECT_GE(reduced, 1);
  EXPECT_LT(reduced, 16);
  SackAfter(Ar(1000));
  EXPECT_TRUE(Placed(1000)) << "it was sent before the requester knew";
  sim_->host(0).core().link().set_backlog(0);
  EXPECT_EQ(SackAfter(Ar(2)).mpr, 16);
}

TEST_P(Responder, PenalisesUnderBacklogAndThenRestoresTheWindow) {
  Start();
  sim_->host(0).core().link().set_backlog(0.95F);
  EXPECT_GT(SackAfter(Ar(0)).penalty, 0);
  sim_->host(0).core().link().set_backlog(0);
  const wire::Sack sack = SackAfter(Ar(1));
  EXPECT_EQ(sack.penalty, 0);
  EXPECT_TRUE(sack.restore_cwnd);
}

TEST_P(Responder, SendsNoPenaltyWithBackPressureOff) {
  setup_.connect.back_pressure = false;
  Start();
  sim_->host(0).core().link().set_backlog(1);
  EXPECT_EQ(SackAfter(Ar(0)).penalty, 0);
}

}  // namespace
}  // namespace mrc::test
