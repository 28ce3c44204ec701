// The packets that the requester makes of its messages, and when it may send.

#include "engine/scripted_peer.h"

namespace mrc::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

using Sending = RequesterTest;
MRC_IN_BOTH_MODES(Sending);

TEST_P(Sending, CutsAMessageAtTheMtuWithAnAddressInEveryPacket) {
  Start();
  buffer_->Randomize(1);
  const Sge source = buffer_->Slice(3, 2 * kMtu + 5);
  end_->Post({.source = {&source, 1},
              .remote_address = 0x5001,
              .rkey = 0xABCD,
              .immediate = 0xFEEDF00D,
              .with_immediate = true,
              .signaled = true,
              .solicited = true});
  Settle();
  const std::vector<Sent> sent = TakeWrites();
  ASSERT_THAT(Indexes(sent), ElementsAre(0, 1, 2));
  const Opcode opcodes[] = {Opcode::kWriteFirst, Opcode::kWriteMiddle,
                            Opcode::kWriteLastImm};
  for (size_t i = 0; i < 3; ++i) {
    EXPECT_EQ(sent[i].bth.opcode, opcodes[i]);
    EXPECT_EQ(sent[i].bth.dest_qpn, kPeerQpn);
    EXPECT_EQ(sent[i].bth.solicited, i == 2);
    EXPECT_FALSE(sent[i].bth.retransmit);
    EXPECT_EQ(sent[i].write.address, 0x5001 + i * kMtu);
    EXPECT_EQ(sent[i].write.rkey, 0xABCDU);
    EXPECT_EQ(sent[i].write.message_size, 2 * kMtu + 5);
    EXPECT_EQ(sent[i].data, buffer_->Read(3 + i * kMtu, i == 2 ? 5 : kMtu));
    EXPECT_EQ(sent[i].dest_port, wire::kMrcUdpPort);
    EXPECT_EQ(sent[i].traffic_class.ecn(), wire::Ecn::kCapable);
  }
  EXPECT_EQ(sent[2].write.immediate, 0xFEEDF00D);
}

TEST_P(Sending, NumbersMessagesAndImmediatesFromOne) {
  Start();
  Write(1);
  Write(2, 7);
  Write(0);
  Write(0, 8);
  const std::vector<Sent> sent = TakeWrites();
  ASSERT_THAT(Indexes(sent), ElementsAre(0, 1, 2, 3, 4));
  const int msns[] = {1, 2, 2, 3, 4};
  for (size_t i = 0; i < sent.size(); ++i)
    EXPECT_EQ(sent[i].write.msn, msns[i]);
  EXPECT_EQ(sent[1].write.rqmsn, 1);
  EXPECT_EQ(sent[2].write.rqmsn, 1);
  EXPECT_EQ(sent[4].write.rqmsn, 2);
  EXPECT_EQ(sent[3].bth.opcode, Opcode::kWriteOnly);
  EXPECT_EQ(sent[4].bth.opcode, Opcode::kWriteOnlyImm);
}

TEST_P(Sending, NumbersThemFromWhereTheSettingsSay) {
  config_.settings.first_msn = 0;
  config_.settings.first_rqmsn = 0xFFFF;
  Start();
  Write(1, 7);
  Write(1, 8);
  EXPECT_EQ(Latest(0).write.msn, 0);
  EXPECT_EQ(Latest(1).write.msn, 1);
  EXPECT_EQ(Latest(0).write.rqmsn, 0xFFFF);
  EXPECT_EQ(Latest(1).write.rqmsn, 0);
}

TEST_P(Sending, SetsArOnThePacketBeforeGoingIdleEvenIfUnsignalled) {
  Start();
  const Sge source = buffer_->Slice(0, 3 * kMtu);
  end_->Post({.source = {&source, 1}});
  Settle();
  EXPECT_FALSE(Latest(0).bth.ack_request);
  EXPECT_TRUE(Latest(2).bth.ack_request);
}

TEST_P(Sending, ChoosesTheCodePointByTrimmingAndByTheQp) {
  const auto dscp = [&] {
    Start();
    Write(1);
    return Latest(0).traffic_class.dscp();
  };
  EXPECT_EQ(dscp(), kDscp.trimmable);
  setup_.connect.peer_sends_trim_nacks = false;
  EXPECT_EQ(dscp(), kDscp.no_trim);
  setup_.connect.peer_sends_trim_nacks = true;
  config_.settings.trimming = false;
  EXPECT_EQ(dscp(), kDscp.no_trim);
  setup_.connect.data_dscp = 26;
  EXPECT_EQ(dscp(), 26);
}

TEST_P(Sending, StopsAtTheWindowWhichOnlyCackPsnMoves) {
  setup_.send.mpr = 1;
  Start();
  Write(200);
  EXPECT_EQ(TakeWrites().size(), 128U);
  EXPECT_TRUE(Latest(127).bth.ack_request);
  Feed(SackOf(1, 5));
  EXPECT_THAT(TakeWrites(), IsEmpty());
  Feed(SackOf(0, 0));
  EXPECT_THAT(Indexes(TakeWrites()), ElementsAre(128, 129, 130, 131, 132, 133));
}

TEST_P(Sending, AdoptsADynamicMprOnlyFromASackThatAdvances) {
  setup_.send.mpr = 2;
  setup_.connect.dynamic_mpr = true;
  Start();
  Write(600);
  ASSERT_EQ(TakeWrites().size(), 256U);
  const auto released_by = [&](int last, uint8_t mpr) {
    wire::Packet packet = SackOf(0, last);
    packet.sack.mpr = mpr;
    Feed(packet);
    return TakeWrites().size();
  };
  EXPECT_EQ(released_by(99, 1), 0U);
  EXPECT_EQ(released_by(99, 2), 0U);
  EXPECT_EQ(released_by(129, 0), 2U);
  EXPECT_EQ(end_->count(QpCounter::kZeroMprSacks), 1U);
  EXPECT_EQ(released_by(130, 2), 129U);
}

TEST_P(Sending, ARetransmissionOutsideAShrunkenWindowWaits) {
  setup_.connect.dynamic_mpr = true;
  Start();
  Write(200);
  TakeWrites();
  wire::Packet shrink = SackOf(0, 9);
  shrink.sack.mpr = 1;
  Feed(shrink);
  Feed(NackOf(150, wire::NackReason::kPsnOutOfWindow));
  EXPECT_THAT(TakeWrites(), IsEmpty());
  Feed(SackOf(0, 22));
  EXPECT_THAT(Indexes(TakeWrites()), ElementsAre(150));
}

TEST_P(Sending, IgnoresTheMprFieldUnlessItIsDynamic) {
  setup_.send.mpr = 1;
  Start();
  Write(200);
  TakeWrites();
  wire::Packet packet = SackOf(0, 0);
  packet.sack.mpr = 8;
  Feed(packet);
  EXPECT_THAT(Indexes(TakeWrites()), ElementsAre(128));
}

TEST_P(Sending, HoldsImmediatesOverTheLimitUntilAnAck) {
  setup_.send.max_immediates = 2;
  Start();
  for (uint32_t i = 0; i < 4; ++i) Write(1, i);
  EXPECT_THAT(Indexes(TakeWrites()), ElementsAre(0, 1));
  Feed(SackOf(0, 1));
  EXPECT_THAT(TakeWrites(), IsEmpty());
  Feed(AckOf(0, 1));
  EXPECT_THAT(Indexes(TakeWrites()), ElementsAre(2));
}

TEST_P(Sending, StopsAtTheCongestionWindowAndAsksForASack) {
  setup_.connect.mtu = 4096;
  config_.port_rate = Rate::Gbps(10);
  config_.latency = 100us;
  Start();
  for (int i = 0; i < 16; ++i) Write(64);
  sim_->RunFor(350us);
  std::vector<Sent> sent = TakeWrites();
  std::erase_if(sent, [](const Sent& one) { return one.bth.retransmit; });
  const double bdp =
      (config_.port_rate * 8).BytesIn(sim_->network().base_rtt());
  EXPECT_NEAR(sent.size(), 1.5 * bdp / 4180, 2);
  EXPECT_TRUE(sent.back().bth.ack_request);
}

TEST_P(Sending, CopiesInlineDataDuringThePost) {
  Start();
  Bytes data = RandomBytes(100, 1);
  const Sge source{reinterpret_cast<uint64_t>(data.data()), 100, 0};
  end_->Post({.source = {&source, 1}, .inline_data = true});
  data.assign(100, 0);
  Settle();
  EXPECT_EQ(Latest(0).data, RandomBytes(100, 1));
}

TEST_P(Sending, ABadLocalKeyOrRangeFailsThatRequestAfterTheEarlierOnes) {
  for (const bool bad_key : {false, true}) {
    Start();
    Write(1);
    Sge source = buffer_->Slice(buffer_->size() - 8, bad_key ? 8 : 9);
    source.key += bad_key ? 1 : 0;
    end_->Write(source, 0, 1);
    Write(1);
    EXPECT_THAT(Indexes(TakeWrites()), ElementsAre(0));
    Feed(AckOf(0, 1));
    EXPECT_THAT(Statuses(end_->sends),
                ElementsAre(WorkStatus::kSuccess, WorkStatus::kLocalProtection,
                            WorkStatus::kFlushed));
  }
}

TEST_P(Sending, RefusesAPostThatBreaksALimitAndSendsNothingOfIt) {
  setup_.queues.send_depth = 2;
  Start();
  const std::vector<Sge> five(5, buffer_->Slice(0, 1));
  const std::vector<Sge> past_32_bits(4, buffer_->Slice(0, (1 << 30) + 1));
  const Sge large = buffer_->Slice(0, 257);
  EXPECT_EQ(end_->Post({.source = five}), PostResult::kTooManySges);
  EXPECT_EQ(end_->Post({.source = past_32_bits}), PostResult::kMessageTooLong);
  EXPECT_EQ(end_->Post({.source = {&large, 1}, .inline_data = true}),
            PostResult::kInlineTooLong);
  EXPECT_EQ(Endpoint(*sim_, 0).Post({}), PostResult::kWrongState);
  Write(1);
  Write(1);
  EXPECT_EQ(end_->Post({}), PostResult::kQueueFull);
  Settle();
  EXPECT_THAT(Indexes(TakeWrites()), ElementsAre(0, 1));
}

}  // namespace
}  // namespace mrc::test
