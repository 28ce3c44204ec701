// QPs that are reset and connected again, and peers that go away.

#include <gmock/gmock.h>

#include "engine/scripted_peer.h"

namespace mrc::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// The parameter is how far the new PSNs are from the old.
class Reconnection : public testing::TestWithParam<int> {
 protected:
  static constexpr size_t kSize = 65536;

  Psn NewPsn() const { return Psn() + GetParam(); }
  void Reconnect(Endpoint& end, Endpoint& peer) {
    end.Reset(NewPsn());
    end.ConnectTo(peer.host().address(), peer.qp().qpn(), NewPsn());
  }
  void Write(uint32_t immediate) {
    source_.Randomize(immediate);
    b_.PostReceives(1);
    a_.Write(source_.Slice(0, kSize), target_.address(), target_.key(),
             immediate);
    sim_.RunFor(1us);
  }
  // The packets of this Write stay in the fabric for 50 ms.
  void WriteSlowly() {
    SetFaults(sim_, "all:delay=50ms");
    Write(1);
    sim_.RunFor(20us);
    SetFaults(sim_, "");
  }
  void ExpectOnlyTheNewWrite() {
    sim_.RunFor(1s);
    EXPECT_THAT(Statuses(a_.sends), ElementsAre(WorkStatus::kSuccess))
        << a_.qp().error();
    ASSERT_EQ(b_.receives.size(), 1U);
    EXPECT_EQ(b_.receives[0].immediate, 2U);
    EXPECT_TRUE(target_.Read(0, kSize) == source_.Read(0, kSize));
  }

  sim::Simulation sim_{{}};
  Buffer source_{sim_.host(0), kSize};
  Buffer target_{sim_.host(1), kSize};
  Connection link_{sim_};
  Endpoint& a_ = link_.a;
  Endpoint& b_ = link_.b;
};
INSTANTIATE_TEST_SUITE_P(, Reconnection,
                         testing::Values(0, 1, -5, 15, 1 << 22));

TEST_P(Reconnection, LateRequestsAreNotPlaced) {
  WriteSlowly();
  Reconnect(a_, b_);
  Reconnect(b_, a_);
  b_.PostReceives(1);
  sim_.RunFor(100ms);
  EXPECT_TRUE(target_.blank());
  Write(2);
  ExpectOnlyTheNewWrite();
}

TEST_P(Reconnection, LateRepliesCompleteAndFailNothing) {
  SetFaults(sim_, "all:delay=50ms", 1);
  Write(1);
  a_.Write(source_.Slice(0, 1), 0, 0xBAD);
  sim_.RunFor(100us);
  SetFaults(sim_, "");
  Reconnect(a_, b_);
  Reconnect(b_, a_);
  Tap(sim_, [](const fabric::Route&, const wire::Packet& packet) {
    return !IsWrite(packet.bth.opcode);
  });
  Write(2);
  sim_.RunFor(100ms);
  EXPECT_THAT(a_.sends, IsEmpty());
  sim_.network().set_tap({});
  ExpectOnlyTheNewWrite();
}

TEST_P(Reconnection, ASenderThatIsResetLateDoesNotReachTheNewConnection) {
  WriteSlowly();
  Reconnect(b_, a_);
  b_.PostReceives(1);
  sim_.RunFor(200ms);
  EXPECT_TRUE(target_.blank());
  EXPECT_THAT(Statuses(a_.sends), ElementsAre(WorkStatus::kRetryExceeded));
  Reconnect(a_, b_);
  Write(2);
  ExpectOnlyTheNewWrite();
}

TEST_P(Reconnection, AnAbandonedAttemptDoesNotHideALaterReset) {
  Reconnect(a_, b_);
  Reconnect(a_, b_);
  Reconnect(b_, a_);
  Write(1);
  sim_.RunFor(200ms);
  ASSERT_THAT(Statuses(a_.sends), ElementsAre(WorkStatus::kSuccess));
  WriteSlowly();
  Reconnect(b_, a_);
  sim_.RunFor(200ms);
  EXPECT_THAT(Statuses(a_.sends),
              ElementsAre(WorkStatus::kSuccess, WorkStatus::kRetryExceeded));
}

TEST_P(Reconnection, AnAbandonedAttemptDoesNotFailALaterConnection) {
  Reconnect(b_, a_);
  Reconnect(b_, a_);
  Reconnect(a_, b_);
  sim_.RunFor(1ms);
  Write(1);
  sim_.RunFor(200ms);
  ASSERT_THAT(Statuses(a_.sends), ElementsAre(WorkStatus::kSuccess));
  Reconnect(a_, b_);
  Write(2);
  sim_.RunFor(20ms);
  Reconnect(b_, a_);
  b_.PostReceives(1);
  ExpectOnlyTheNewWrite();
}

TEST_P(Reconnection, ASenderWaitsForAReceiverThatIsResetLate) {
  Write(1);
  sim_.RunFor(1ms);
  Reconnect(a_, b_);
  Write(2);
  sim_.RunFor(200ms);
  EXPECT_THAT(a_.sends, IsEmpty());
  Reconnect(b_, a_);
  b_.PostReceives(1);
  ExpectOnlyTheNewWrite();
}

TEST_P(Reconnection, ThePeersResetFailsNoRequestOfTheNewConnection) {
  SetFaults(sim_, "all:delay=5ms");
  Reconnect(a_, b_);
  sim_.RunFor(50ms);
  Reconnect(b_, a_);
  Write(2);
  ExpectOnlyTheNewWrite();
}

TEST_P(Reconnection, ANewQpTakesTheOldOnesPlaceAtOnce) {
  WriteSlowly();
  Endpoint fresh(sim_, 0, {.send = {.first_psn = NewPsn()}});
  b_.Reset(NewPsn());
  Connect(fresh, b_);
  source_.Randomize(2);
  fresh.Write(source_.Slice(0, kSize), target_.address(), target_.key());
  sim_.RunFor(1ms);
  EXPECT_THAT(Statuses(fresh.sends), ElementsAre(WorkStatus::kSuccess));
  sim_.RunFor(1s);
  EXPECT_TRUE(target_.Read(0, kSize) == source_.Read(0, kSize));
}

using OneEndReconnects = Reconnection;
INSTANTIATE_TEST_SUITE_P(, OneEndReconnects, testing::Values(0));

TEST_P(OneEndReconnects, AndItsOldRequestsAreNotTakenForNewOnes) {
  WriteSlowly();
  Reconnect(a_, b_);
  sim_.RunFor(100ms);
  Write(2);
  ExpectOnlyTheNewWrite();
}

TEST_P(OneEndReconnects, AndGoesOnFromThePsnThatThePeerExpects) {
  Write(1);
  sim_.RunFor(1ms);
  b_.Reset(Psn());
  b_.ConnectTo(a_.host().address(), a_.qp().qpn(), Psn(kSize / wire::kMaxMtu));
  a_.sends.clear();
  SetFaults(sim_, "all:blackhole");
  sim_.RunFor(100us);
  SetFaults(sim_, "");
  Write(2);
  ExpectOnlyTheNewWrite();
}

TEST_P(OneEndReconnects, AndAWrongPsnIsAnErrorThatNamesIt) {
  Write(1);
  sim_.RunFor(1ms);
  Reconnect(a_, b_);
  Write(2);
  sim_.RunFor(11s);
  EXPECT_THAT(Statuses(a_.sends), ElementsAre(WorkStatus::kRetryExceeded));
  EXPECT_THAT(a_.qp().error(), HasSubstr("expects PSN 0x10"));
}

TEST_P(OneEndReconnects, AndItsLastAckStillCounts) {
  SetFaults(sim_, "all:delay=20ms", 1);
  Write(1);
  sim_.RunFor(100us);
  SetFaults(sim_, "");
  Reconnect(b_, a_);
  sim_.RunFor(1s);
  EXPECT_THAT(Statuses(a_.sends), ElementsAre(WorkStatus::kSuccess));
}

using PeerThatGoes = Reconnection;
INSTANTIATE_TEST_SUITE_P(, PeerThatGoes, testing::Values(0));

TEST_P(PeerThatGoes, FailsTheSenderLongBeforeItsDeadline) {
  for (const std::string how : {"destroyed", "failed", "reset"}) {
    Connection link(sim_);
    SetFaults(sim_, "all:blackhole");
    link.a.Write(source_.Slice(0, kSize), target_.address(), target_.key());
    sim_.RunFor(1ms);
    if (how == "destroyed") link.b.Destroy();
    if (how == "failed") link.b.engine().qps().Fail(link.b.qp());
    if (how == "reset") link.b.Reset(Psn());
    SetFaults(sim_, "");
    sim_.RunFor(200ms);
    EXPECT_THAT(Statuses(link.a.sends), ElementsAre(WorkStatus::kRetryExceeded))
        << how;
    EXPECT_THAT(link.a.qp().error(), HasSubstr(how));
  }
}

TEST_P(PeerThatGoes, IsNotOneThatHasYetToConnect) {
  Endpoint early(sim_, 0);
  b_.Reset(Psn());
  early.ConnectTo(b_.host().address(), b_.qp().qpn(), Psn());
  early.Write(source_.Slice(0, kSize), target_.address(), target_.key());
  sim_.RunFor(5s);
  b_.ConnectTo(early.host().address(), early.qp().qpn(), Psn());
  sim_.RunFor(1s);
  EXPECT_THAT(Statuses(early.sends), ElementsAre(WorkStatus::kSuccess));
}

// The scripted peer is any other MRC device.
class ForeignPeer : public ResponderTest {
 protected:
  void ReconnectAt(Psn first) {
    end_->Reset(first);
    end_->ConnectTo(sim_->host(1).address(), kPeerQpn, first);
    Settle();
    for (const Sent& probe : Take(Opcode::kProbe)) {
      EXPECT_EQ(probe.bth.pkey, wire::kDefaultPkey);
      wire::Packet answer = PacketOf(Opcode::kSack);
      answer.sack = {.answers_probe = true,
                     .ack_psn_offset = static_cast<int16_t>(probe.probe.id),
                     .cack_psn = first - 1};
      Feed(answer);
    }
  }
  void TearDown() override {
    EXPECT_THAT(Take(wire::Greeting::kOpcode), IsEmpty());
  }
};
MRC_IN_BOTH_MODES(ForeignPeer);

TEST_P(ForeignPeer, IsGivenTimeForOldPacketsToDieUnlessStrict) {
  Start();
  ReconnectAt(kFirst);
  end_->Write({}, 0, 0);
  Feed(Data(0));
  sim_->RunFor(90ms);
  EXPECT_EQ(Placed(0), strict());
  EXPECT_EQ(TakeWrites().empty(), !strict());
  if (strict()) return;
  sim_->RunFor(11ms);
  Feed(Data(0));
  EXPECT_TRUE(Placed(0));
  EXPECT_EQ(TakeWrites().at(0).bth.pkey, wire::kDefaultPkey);
}

TEST_P(ForeignPeer, NeedNotWaitIfThePsnsAreFarFromTheOldOnes) {
  constexpr int kFar = 1 << 22;
  Start();
  ReconnectAt(kFirst + kFar);
  end_->Write({}, 0, 0);
  Feed(Data(kFar));
  EXPECT_TRUE(Placed(0));
  EXPECT_EQ(TakeWrites().size(), 1U);
}

}  // namespace
}  // namespace mrc::test
