// What the requester does with each reply, and with none.

#include "engine/scripted_peer.h"

namespace mrc::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using wire::NackReason;
using wire::Syndrome;
using enum WorkStatus;

class Replies : public RequesterTest {
 protected:
  bool Failed() { return end_->qp().state() == QpState::kError; }
  // Returns how long that took.
  Duration RunUntilFailed(Duration limit) {
    const Instant start = sim_->now();
    EXPECT_TRUE(sim_->RunUntil([&] { return !end_->sends.empty(); }, limit));
    return sim_->now() - start;
  }
  // As a peer would that gets every probe and no more data.
  void AnswerProbesFor(Duration length) {
    for (const Instant end = sim_->now() + length; sim_->now() < end;
         Settle()) {
      for (const Sent& probe : Take(Opcode::kProbe)) Queue(AnswerTo(probe));
    }
  }
};
MRC_IN_BOTH_MODES(Replies);

TEST_P(Replies, OnlyAnAckCompletesAndItCoversAllEarlierPackets) {
  Start();
  Write(1);
  Write(2);
  Write(2);
  Feed(SackOf(0, 4));
  EXPECT_THAT(end_->sends, IsEmpty());
  Feed(AckOf(3, 2));
  ASSERT_THAT(Statuses(end_->sends), ElementsAre(kSuccess, kSuccess));
  EXPECT_EQ(end_->sends[1].id, 1U);
  EXPECT_EQ(end_->sends[1].qpn, end_->qp().qpn());
  Feed(AckOf(0, 1));
  Feed(AckOf(3, 2));
  EXPECT_EQ(end_->sends.size(), 2U);
}

TEST_P(Replies, AnAckStandsInForASack) {
  Start();
  Write(3);
  TakeWrites();
  Feed(AckOf(2, 1));
  sim_->RunFor(20s);
  EXPECT_THAT(Statuses(end_->sends), ElementsAre(kSuccess));
  EXPECT_THAT(TakeWrites(), IsEmpty());
  EXPECT_FALSE(Failed());
}

TEST_P(Replies, ThoseAboutUnsentPsnsOrWithUnknownCodesAreIgnored) {
  Start();
  Write(2);
  TakeWrites();
  wire::Packet sack = SackOf(0, 0);
  sack.bth.psn = sack.sack.cack_psn = kFirst + 2;
  wire::Packet nack = NackOf(0, NackReason::kUnexpectedEvent);
  nack.bth.psn = nack.nack.psn = kFirst + 2;
  for (const wire::Packet& packet :
       {sack, nack, AckOf(2, 1), AckOf(2, 1, Syndrome::kRemoteAccess),
        NackOf(0, NackReason{0x55}), AckOf(0, 0, Syndrome{0x60})}) {
    Feed(packet);
  }
  EXPECT_EQ(end_->count(QpCounter::kRepliesIgnored), 6U);
  EXPECT_THAT(end_->sends, IsEmpty());
  EXPECT_THAT(TakeWrites(), IsEmpty());
}

TEST_P(Replies, ANakFailsItsRequestAndFlushesTheRest) {
  const std::pair<Syndrome, WorkStatus> cases[] = {
      {Syndrome::kInvalidRequest, kRemoteInvalidRequest},
      {Syndrome::kRemoteAccess, kRemoteAccess},
      {Syndrome::kRemoteOperation, kRemoteOperation}};
  for (const auto& [syndrome, status] : cases) {
    Start();
    for (int i = 0; i < 3; ++i) Write(2);
    Feed(SackOf(0, 5));
    Feed(AckOf(3, 1, syndrome));
    Write(1);
    EXPECT_THAT(Statuses(end_->sends),
                ElementsAre(kSuccess, status, kFlushed, kFlushed));
    EXPECT_THAT(end_->qp().error(),
                HasSubstr(sim_->host(1).address().ToString()));
  }
}

TEST_P(Replies, ANakAheadOfAHoleIsNoAckOfEarlierMessages) {
  Start();
  Write(1);
  Write(1);
  Feed(AckOf(1, 0, Syndrome::kRemoteAccess));
  EXPECT_THAT(Statuses(end_->sends),
              testing::UnorderedElementsAre(kFlushed, kRemoteAccess));
}

TEST_P(Replies, ARetriableNackResendsThatPacketOnAnotherEv) {
  for (const NackReason reason :
       {NackReason::kTrimmed, NackReason::kTrimmedLastHop,
        NackReason::kNoBitmap, NackReason::kNoPacketBuffer,
        NackReason::kNoResource, NackReason::kPsnOutOfWindow}) {
    Start();
    buffer_->Randomize(1);
    Write(3);
    const Sent first = TakeWrites().at(1);
    const wire::Packet nack = NackOf(1, reason);
    Feed(nack);
    const Sent again = TakeOne(Opcode::kWriteMiddle);
    EXPECT_EQ(again.bth.psn, first.bth.psn);
    EXPECT_EQ(again.write.address, first.write.address);
    EXPECT_EQ(again.data, first.data);
    EXPECT_TRUE(again.bth.retransmit);
    EXPECT_EQ(again.traffic_class.dscp(), wire::DscpMap{}.retransmit);
    EXPECT_NE(again.path, first.path);
    EXPECT_EQ(PathOf(first).state, reason == NackReason::kTrimmed
                                       ? PathState::kSkip
                                       : PathState::kGood);
    Feed(nack);
    EXPECT_THAT(TakeWrites(), IsEmpty())
        << "that NACK is about an earlier attempt";
  }
}

TEST_P(Replies, ANackOfAPacketThatHasArrivedResendsNothing) {
  Start();
  Write(3);
  TakeWrites();
  Feed(SackOf(1, 1));
  Feed(NackOf(1, NackReason::kTrimmed));
  Queue(NackOf(2, NackReason::kTrimmed));
  Feed(SackOf(2, 2));
  EXPECT_THAT(TakeWrites(), IsEmpty());
}

TEST_P(Replies, AnUnexpectedEventNackIsFatal) {
  Start();
  Write(1);
  Write(1);
  Feed(NackOf(0, NackReason::kUnexpectedEvent));
  EXPECT_THAT(Statuses(end_->sends), ElementsAre(kRemoteOperation, kFlushed));
}

TEST_P(Replies, ThoseAboutACompletedRequestChangeNothing) {
  Start();
  Write(2);
  wire::Packet sack = SackOf(0, 1);
  Feed(sack);
  Feed(AckOf(1, 1));
  Write(1);
  TakeWrites();
  sack.sack.mark = wire::PathMark::kBad;
  sack.sack.penalty = wire::Sack::kMaxPenalty;
  for (const wire::Packet& packet :
       {sack, NackOf(1, NackReason::kUnexpectedEvent),
        NackOf(1, NackReason::kTrimmed), AckOf(-1, 0, Syndrome::kRemoteAccess),
        AckOf(1, 0, Syndrome::kInvalidRequest),
        AckOf(1, 1, Syndrome::kRemoteOperation)}) {
    Feed(packet);
  }
  EXPECT_THAT(TakeWrites(), IsEmpty());
  EXPECT_EQ(PathOf(Latest(1)).state, PathState::kGood);
  Feed(AckOf(2, 2));
  EXPECT_THAT(Statuses(end_->sends), ElementsAre(kSuccess, kSuccess));
}

TEST_P(Replies, ACcStateOfAnotherTypeIsIgnoredButItsSackCounts) {
  Start();
  Write(3);
  TakeWrites();
  wire::Packet sack = SackOf(1, 1);
  sack.sack.cc_type = 1;
  sack.sack.penalty = wire::Sack::kMaxPenalty;
  for (int i = 0; i < 100; ++i) Feed(sack);
  Feed(NackOf(1, NackReason::kTrimmed));
  Write(20);
  EXPECT_EQ(TakeWrites().size(), 20U);
}

TEST_P(Replies, NacksUseUpTheRetriesOnlyIfStrict) {
  setup_.send.retry = RetryPolicy{1ms, 2, 1};
  Start();
  Write(1);
  for (int i = 0; i < 3; ++i) Feed(NackOf(0, NackReason::kTrimmed));
  EXPECT_FALSE(Failed());
  Feed(NackOf(0, NackReason::kTrimmed));
  EXPECT_EQ(Failed(), strict());
}

TEST_P(Replies, AHoleIsResentOnceOnSackEvidenceButNotAtFirstSight) {
  Start();
  Write(40);
  TakeWrites();
  Feed(SackOf(1, 3));
  EXPECT_THAT(TakeWrites(), IsEmpty());
  Feed(SackOf(4, 39));
  // Later traffic keeps bringing evidence, before and after the resend.
  for (int next = 40; next < 60; ++next) {
    Write(1);
    Feed(SackOf(next, next));
    AnswerProbesFor(20us);
  }
  EXPECT_EQ(end_->count(QpCounter::kLossesDetected), 1U);
  std::vector<Sent> resent = TakeWrites();
  std::erase_if(resent, [](const Sent& one) { return !one.bth.retransmit; });
  EXPECT_EQ(Indexes(resent),
            std::vector<int>(1 + end_->count(QpCounter::kTimeouts), 0));
}

TEST_P(Replies, NacksDoNotLengthenTheTimer) {
  setup_.send.retry = RetryPolicy{1ms, 0, RetryPolicy::kForever};
  Start();
  Write(1);
  for (int i = 0; i < 20; ++i) Feed(NackOf(0, NackReason::kNoResource));
  TakeWrites();
  sim_->RunFor(2ms);
  EXPECT_FALSE(TakeWrites().empty());
}

TEST_P(Replies, ANackRestartsAStrictTimerAtItsBasePeriod) {
  setup_.send.retry = RetryPolicy{1ms, 0, 9};
  Start();
  Write(1);
  sim_->RunFor(1500us);  // The period has doubled, and will end at 3 ms.
  TakeWrites();
  Feed(NackOf(0, NackReason::kNoResource));
  EXPECT_EQ(TakeWrites().size(), 1U);
  if (!strict()) return;
  sim_->RunFor(900us);
  EXPECT_THAT(TakeWrites(), IsEmpty());
  sim_->RunFor(200us);
  EXPECT_EQ(TakeWrites().size(), 1U);
}

TEST_P(Replies, AnOlderSackTakesNothingBack) {
  setup_.send.retry = RetryPolicy{1ms, 7, 4};
  Start();
  Write(4);
  TakeWrites();
  const wire::Packet older = SackOf(1, 1);
  wire::Packet newer = SackOf(2, 3);
  newer.sack.bitmap &=
      ~uint64_t{1 << 4};  // Packet 3 is named by the offset alone.
  Feed(newer);
  Feed(older);
  sim_->RunFor(20ms);
  const std::vector<int> resent = Indexes(TakeWrites());
  EXPECT_FALSE(resent.empty());
  EXPECT_THAT(resent, testing::Each(0));
}

TEST_P(Replies, AProbeIdentifierIsNotTakenForAPsn) {
  setup_.send.retry = RetryPolicy{1ms, 7, 4};
  Start();
  Write(2);
  TakeWrites();
  Sent probe = Latest(1);
  probe.probe.id = 1;
  SackOf(0, 0);
  Feed(AnswerTo(probe));
  sim_->RunFor(20ms);
  EXPECT_THAT(Indexes(TakeWrites()), testing::Contains(1));
}

TEST_P(Replies, ALostAckIsAskedForAgainThoughEverythingWasSacked) {
  setup_.send.retry = RetryPolicy{1ms, 7, 4};
  Start();
  Write(2);
  TakeWrites();
  Feed(SackOf(0, 1));
  AnswerProbesFor(3ms);
  EXPECT_FALSE(TakeWrites().empty())
      << "another responder answers a probe with only a SACK";
}

TEST_P(Replies, ASacksMarkSkipsOrRetiresItsPath) {
  Start();
  Write(2);
  wire::Packet packet = SackOf(0, 0);
  packet.sack.mark = wire::PathMark::kSkipOnce;
  Feed(packet);
  packet = SackOf(1, 1);
  packet.sack.mark = wire::PathMark::kBad;
  Feed(packet);
  Feed(AckOf(1, 1));
  const Sent skipped = Latest(0);
  const Sent retired = Latest(1);
  EXPECT_EQ(PathOf(skipped).state, PathState::kSkip);
  EXPECT_EQ(PathOf(retired).state, PathState::kAssumedBad);

  Write(800);
  sim_->RunFor(100us);
  ASSERT_GE(all_writes_.size(), 802U);
  EXPECT_GT(PathOf(skipped).packets, 1U);
  EXPECT_EQ(PathOf(skipped).state, PathState::kGood);
  EXPECT_EQ(PathOf(retired).packets, 1U);

  Feed(SackOf(2, 801));
  Feed(AckOf(801, 2));
  AnswerProbesFor(100ms);
  EXPECT_EQ(PathOf(retired).state, PathState::kGood);
}

using StrictTimer = Replies;
INSTANTIATE_TEST_SUITE_P(, StrictTimer, testing::Values(true));

TEST_P(StrictTimer, RetriesLinearlyThenDoublingThenFails) {
  setup_.send.retry = RetryPolicy{1ms, 2, 3};
  Start();
  Write(1);
  Write(0);
  const Duration elapsed = RunUntilFailed(1s);
  std::vector<int64_t> times;
  for (const Sent& sent : TakeWrites()) {
    if (sent.bth.psn == kFirst)
      times.push_back((sent.time - all_writes_[0].time + 100us) / 1ms);
  }
  EXPECT_THAT(times, ElementsAre(0, 1, 2, 3, 5, 9));
  EXPECT_EQ((elapsed + 100us) / 1ms, 17);
  EXPECT_THAT(Statuses(end_->sends), ElementsAre(kRetryExceeded, kFlushed));
}

TEST_P(StrictTimer, RetriesForEverAtTheCappedPeriod) {
  setup_.send.retry = RetryPolicy{1ms, 0, RetryPolicy::kForever};
  Start();
  Write(1);
  sim_->RunFor(1000s);
  EXPECT_FALSE(Failed());
  const std::vector<Sent> sent = TakeWrites();
  ASSERT_GT(sent.size(), 30U);
  EXPECT_EQ((sent.back().time - sent[sent.size() - 2].time) / 1ms, 17179);
}

using LenientTimer = Replies;
INSTANTIATE_TEST_SUITE_P(, LenientTimer, testing::Values(false));

TEST_P(LenientTimer, ResendsLongBeforeTheCallersTimeoutAndBacksOff) {
  setup_.send.retry = RetryPolicy{1s, 7, 0};
  Start();
  Write(1);
  TakeWrites();
  sim_->RunFor(20ms);
  EXPECT_GE(TakeWrites().size(), 1U);
  sim_->RunFor(5s);
  EXPECT_LT(TakeWrites().size(), 500U);
}

TEST_P(LenientTimer, FailsAtTheDeadlineForProgressAndNamesThePeer) {
  const std::pair<std::optional<RetryPolicy>, Duration> cases[] = {
      {std::nullopt, 10s},
      {RetryPolicy{100ms, 2, 1}, 500ms},
      {RetryPolicy{1us, 1, 0}, 100ms},
      {RetryPolicy{1us, 1, 0, 15s}, 15s}};
  for (const auto& [retry, deadline] : cases) {
    setup_.send.retry = retry;
    Start();
    sim_->RunFor(20s);  // Idle time does not count.
    Write(1);
    EXPECT_NEAR(RunUntilFailed(20s) / (1.0 * deadline), 1, 0.02);
    EXPECT_THAT(Statuses(end_->sends), ElementsAre(kRetryExceeded));
    EXPECT_THAT(end_->qp().error(),
                HasSubstr(sim_->host(1).address().ToString()));
  }
}

TEST_P(LenientTimer, PacketsThatAreAlwaysRefusedAreResentEverMoreRarely) {
  for (const NackReason reason :
       {NackReason::kNoPacketBuffer, NackReason::kTrimmed}) {
    Start();
    Write(4);
    const auto refuse_for = [&](Duration length) {
      size_t refused = 0;
      for (const Instant end = sim_->now() + length; sim_->now() < end;
           sim_->RunFor(50us)) {
        for (const int index : Indexes(TakeWrites())) {
          Queue(NackOf(index, reason));
          ++refused;
        }
      }
      return refused;
    };
    refuse_for(200ms);
    const size_t refused = refuse_for(500ms);
    EXPECT_GE(refused, 4U * 5);
    EXPECT_LE(refused, 4U * 25);

    // The packet that the responder waited for ends the pause.
    Feed(SackOf(0, 0));
    EXPECT_THAT(Indexes(TakeWrites()), ElementsAre(1, 2, 3));
  }
}

TEST_P(LenientTimer, ProgressRenewsTheDeadline) {
  Start();
  Write(3);
  for (int index = 0; index < 3; ++index) {
    sim_->RunFor(9s);
    Feed(SackOf(index, index));
  }
  Feed(AckOf(2, 1));
  EXPECT_THAT(Statuses(end_->sends), ElementsAre(kSuccess));
}

}  // namespace
}  // namespace mrc::test
