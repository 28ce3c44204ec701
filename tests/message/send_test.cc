// Sends, receives and receiver-not-ready retry, under virtual time.

#include <gmock/gmock.h>

#include <optional>

#include "message/rc_end.h"

namespace mrc::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using enum WorkStatus;

TEST_F(Rc, SendsOfEverySizeLandExactlyInScatteredBuffers) {
  for (const uint32_t mtu : {256, 512, 1024, 2048, 4096}) {
    Begin({.connect = {.mtu = mtu}});
    for (const uint32_t size : {0U, 1U, 2U, 3U, 4U, 5U, mtu - 1, mtu, mtu + 1,
                                2 * mtu - 1, 2 * mtu, 2 * mtu + 1}) {
      SCOPED_TRACE(testing::Message() << size << " bytes, MTU " << mtu);
      target_.Clear();
      b_->receives.clear();
      const uint32_t head = size / 3;
      b_->Receive(size, {target_.Slice(30001, head), target_.Slice(7, 0),
                         target_.Slice(3, 20000)});
      a_->Send(0, {source_.Slice(1, size / 2),
                   source_.Slice(1 + size / 2, size - size / 2)});
      ASSERT_TRUE(Await(b_->receives, 1));
      EXPECT_EQ(b_->receives[0].status, kSuccess);
      EXPECT_EQ(b_->receives[0].id, size);
      EXPECT_EQ(b_->receives[0].byte_count, size);
      Bytes expected(kSize, kBlank);
      std::copy_n(source_.data() + 1, head, &expected[30001]);
      std::copy_n(source_.data() + 1 + head, size - head, &expected[3]);
      EXPECT_TRUE(target_.Read(0, kSize) == expected);
    }
    sim_.RunFor(1ms);
  }
}

TEST_F(Rc, TheWireCarriesOnlyWhatMrcHas) {
  Begin();
  int notes = 0;
  Tap(sim_, [&](const fabric::Route&, const wire::Packet& packet) {
    using enum wire::Opcode;
    if (wire::IsWrite(packet.bth.opcode)) {
      notes += packet.write.rkey == KeyOf(message::Type::kNote) ? 1 : 0;
    } else {
      EXPECT_THAT(packet.bth.opcode, testing::AnyOf(kAck, kSack, kProbe));
    }
    return true;
  });
  for (int i = 0; i < 1000; ++i) b_->Receive(i, {target_.Slice(0, 8)});
  for (int i = 0; i < 400; ++i) a_->Send(i, {source_.Slice(0, 8)});
  ASSERT_TRUE(Await(a_->sends, 400));
  EXPECT_EQ(notes, 2) << "one request for credit, and one grant";
}

TEST_F(Rc, ASendWaitsForItsReceiveAndHoldsBackWhatFollows) {
  Begin();
  a_->Send(7, {source_.Slice(0, 100)});
  a_->Write(source_.Slice(0, 8), Buffer::address(1000), target_.key());
  sim_.RunFor(30s);
  EXPECT_TRUE(a_->sends.empty());
  EXPECT_TRUE(target_.blank());

  b_->Receive(9, {target_.Slice(0, 100)});
  ASSERT_TRUE(Await(a_->sends, 2, 100us));
  EXPECT_THAT(Statuses(a_->sends), Each(kSuccess));
  EXPECT_EQ(a_->sends[0].id, 7U);
  EXPECT_EQ(target_.Read(0, 100), source_.Read(0, 100));
  EXPECT_EQ(target_.Read(1000, 8), source_.Read(0, 8));
}

TEST_F(Rc, BothEndsCanWaitWithFullQueues) {
  Begin({.queues = {.send_depth = 4}});
  for (RcEnd* end : {&*a_, &*b_}) {
    for (int i = 0; i < 4; ++i) EXPECT_EQ(end->Send(i), PostResult::kOk);
    EXPECT_EQ(end->Send(4), PostResult::kQueueFull);
  }
  sim_.RunFor(1s);
  for (RcEnd* end : {&*a_, &*b_}) end->PostReceives(4);
  sim_.RunFor(1ms);
  for (RcEnd* end : {&*a_, &*b_}) {
    EXPECT_THAT(Statuses(end->sends), testing::SizeIs(4));
    EXPECT_THAT(Statuses(end->sends), Each(kSuccess));
  }
}

TEST_F(Rc, RnrRetryRunsOutByThePeersTimer) {
  Begin();
  a_->SetRnr(3, 1);
  b_->SetRnr(0, 31);  // 491.52 ms
  a_->Send(0);
  a_->Send(1);
  EXPECT_FALSE(Await(a_->sends, 1, 1470ms));
  ASSERT_TRUE(Await(a_->sends, 2, 100ms));
  EXPECT_THAT(Statuses(a_->sends), ElementsAre(kReceiverNotReady, kFlushed));
  EXPECT_THAT(a_->qp().error(), HasSubstr("has posted no receive"));
  EXPECT_EQ(b_->qp().state(), QpState::kSending);
}

TEST_F(Rc, APeerThatIsOnlyStoppedIsNotTakenForUnready) {
  Begin();
  a_->SetRnr(0, 1);
  b_->PostReceives(1);
  a_->Send(0);
  ASSERT_TRUE(Await(a_->sends, 1));
  sim_.host(1).Pause(1s);
  b_->PostReceives(1);
  a_->Send(1);
  ASSERT_TRUE(Await(a_->sends, 2, 2s));
  EXPECT_THAT(Statuses(a_->sends), Each(kSuccess));
}

TEST_F(Rc, AWaitingSendFailsIfThePeerDies) {
  Begin({.send = {.retry = {{.period = 64ms, .exponential = 0}}}});
  a_->Send(0);
  a_->Send(1);
  sim_.RunFor(1s);
  b_->Destroy();
  ASSERT_TRUE(Await(a_->sends, 2, 700ms));
  EXPECT_THAT(Statuses(a_->sends), ElementsAre(kRetryExceeded, kFlushed));
}

TEST_F(Rc, AQpThatOnlyReceivesOutlivesItsPeer) {
  Begin();
  a_->Send(0);
  sim_.RunFor(1ms);
  a_->Destroy();
  b_->PostReceives(1);
  sim_.RunFor(30s);
  EXPECT_EQ(b_->qp().state(), QpState::kSending);
  EXPECT_TRUE(b_->receives.empty());
}

TEST_F(Rc, AReceiverMayLeaveThoughItsAckWasLost) {
  Begin();
  b_->PostReceives(1);
  a_->Send(0);
  ASSERT_TRUE(Await(a_->sends, 1));
  Tap(sim_, [](const fabric::Route&, const wire::Packet& packet) {
    return packet.bth.opcode != wire::Opcode::kAck;
  });
  b_->PostReceives(1);
  a_->Send(1);
  ASSERT_TRUE(Await(b_->receives, 2));
  Tap(sim_, [](const fabric::Route&, const wire::Packet&) { return true; });
  b_->Destroy();
  ASSERT_TRUE(Await(a_->sends, 2));
  EXPECT_THAT(Statuses(a_->sends), Each(kSuccess));
}

TEST_F(Rc, AReceiverNeedsOnlyRtr) {
  MakeEnds({.send = {.first_psn = Psn(0xFFFFFE)}});
  SetFaults(sim_, "plane3:blackhole,all:loss=20%");
  a_->ConnectTo(b_->host().address(), b_->qp().qpn(), Psn(0xABCDEF));
  ASSERT_TRUE(b_->engine().qps().Init(b_->qp()).ok());
  ASSERT_TRUE(b_->engine()
                  .qps()
                  .Connect(b_->qp(), {.peer = a_->host().address(),
                                      .peer_qpn = a_->qp().qpn(),
                                      .first_psn = Psn(0xFFFFFE)})
                  .ok());
  EXPECT_EQ(b_->Send(0), PostResult::kWrongState);
  for (size_t i = 1; i <= 20; ++i) {
    a_->Send(i);
    b_->PostReceives(1);
    ASSERT_TRUE(Await(b_->receives, i, 5s));
  }
  ASSERT_TRUE(b_->engine()
                  .qps()
                  .StartSending(b_->qp(), {.first_psn = Psn(0xABCDEF)})
                  .ok());
  a_->PostReceives(1);
  b_->Send(0);
  ASSERT_TRUE(Await(a_->receives, 1, 5s));
  EXPECT_EQ(a_->receives[0].status, kSuccess);
}

// The parameter is how many receives immediates have used, with no note.
class RcAfterImmediates : public Rc,
                          public testing::WithParamInterface<uint32_t> {};

INSTANTIATE_TEST_SUITE_P(Wrap, RcAfterImmediates,
                         testing::Values(0, (1U << 30) - 500, 1U << 30,
                                         (1U << 31) - 2000, (1U << 31) - 500,
                                         (1U << 31) - 1));

TEST_P(RcAfterImmediates, SendsNeverWaitForAQuery) {
  constexpr size_t kCount = 600;
  Begin({.queues = {.receive_depth = 3}}, GetParam());
  b_->on_receive = [&](const Completion&) { b_->PostReceives(1); };
  b_->PostReceives(3);
  for (size_t i = 0; i < kCount; ++i) {
    a_->Send(i);
    ASSERT_TRUE(Await(a_->sends, i + 1, 100us)) << "Send " << i;
  }
  EXPECT_THAT(Statuses(a_->sends), Each(kSuccess));
}

TEST_P(RcAfterImmediates, ImmediatesWithoutReceivesStopAtABoundAndAreAllKept) {
  Begin({.queues = {.send_depth = 64, .receive_depth = 8}}, GetParam());
  constexpr uint32_t kCount = 5000;
  uint32_t posted = 0;
  const auto post = [&] { a_->Write({}, 0, 0, posted++); };
  a_->on_send = [&](const Completion& completion) {
    EXPECT_EQ(completion.status, kSuccess);
    if (posted < kCount) post();
  };
  for (int i = 0; i < 64; ++i) post();
  sim_.RunFor(1s);
  EXPECT_LE(posted, message::kImmediateLead + 3U * 64);
  // Besides those, only a query every 50 ms.
  EXPECT_LT(a_->qp().counters()[QpCounter::kPacketsSent], posted + 50);

  uint32_t received = 0;
  b_->on_receive = [&](const Completion& completion) {
    EXPECT_EQ(completion.immediate, received++);
    b_->PostReceives(1);
  };
  b_->PostReceives(8);
  EXPECT_TRUE(sim_.RunUntil([&] { return received == kCount; }, 40ms));
}

TEST_F(Rc, ASendLongerThanItsReceiveFailsBothEnds) {
  Begin();
  b_->Receive(0, {target_.Slice(0, 5000)});
  b_->Receive(1, {target_.Slice(0, 9000)});
  a_->Send(0, {source_.Slice(0, 5001)});
  ASSERT_TRUE(Await(a_->sends, 1));
  EXPECT_EQ(a_->sends[0].status, kRemoteInvalidRequest);
  EXPECT_THAT(Statuses(b_->receives), ElementsAre(kLocalLength, kFlushed));
  EXPECT_TRUE(IsBlank(target_.data() + 5000, kSize - 5000));
}

TEST_F(Rc, AReceiveNeedsARegionThatItMayWrite) {
  Buffer read_only(sim_.host(1), 64, {});
  Buffer other_domain(sim_.host(1), 64, {.domain = 5, .local_write = true});
  const Sge gone = Buffer(sim_.host(1), 64, kReceivable).Slice(0, 64);
  for (const Sge& sge : {read_only.Slice(0, 64), other_domain.Slice(0, 64),
                         gone, target_.Slice(kSize - 1, 64)}) {
    Begin();
    b_->Receive(0, {sge});
    a_->Send(0, {source_.Slice(0, 64)});
    ASSERT_TRUE(Await(a_->sends, 1));
    EXPECT_EQ(a_->sends[0].status, kRemoteOperation);
    EXPECT_THAT(Statuses(b_->receives), ElementsAre(kLocalProtection));
    sim_.RunFor(1ms);
  }
  EXPECT_TRUE(read_only.blank() && other_domain.blank() && target_.blank());
}

TEST_F(Rc, OnlyWholeNotesAreTaken) {
  constexpr size_t kNote = message::kBodySize;
  for (const auto& [address, size] : {std::pair<uint64_t, size_t>{0, kNote - 1},
                                      {0, kNote + 1},
                                      {0, 9000},
                                      {8, kNote},
                                      {Buffer::address(), kNote}}) {
    Begin();
    a_->Write(source_.Slice(0, size), address, KeyOf(message::Type::kNote));
    ASSERT_TRUE(Await(a_->sends, 1));
    EXPECT_EQ(a_->sends[0].status, kRemoteAccess);
    sim_.RunFor(1ms);
  }
  EXPECT_TRUE(target_.blank());
}

TEST_F(Rc, ANotesKeyReachesNoReceive) {
  const Buffer note(sim_.host(0), message::kBodySize);
  for (const size_t size : {size_t{0}, message::kBodySize}) {
    Begin();
    b_->PostReceives(1);
    a_->Write(note.Slice(0, size), 0, KeyOf(message::Type::kNote), 42);
    ASSERT_TRUE(Await(a_->sends, 1));
    EXPECT_EQ(a_->sends[0].status, kRemoteAccess);
    EXPECT_THAT(Statuses(b_->receives), ElementsAre(kFlushed));
    sim_.RunFor(1ms);
  }
}

TEST_F(Rc, MoreThanThirtyTwoSendsAreInFlight) {
  Begin();
  b_->PostReceives(501);
  a_->Send(0);
  ASSERT_TRUE(Await(a_->sends, 1));
  SetFaults(sim_, "all:delay=1ms");
  for (int i = 0; i < 500; ++i) a_->Send(i);
  EXPECT_TRUE(Await(b_->receives, 501, 8ms));
}

TEST_F(Rc, WritesToAPlainMrcQpWorkAndASendIsRefusedAtOnce) {
  RcEnd rc(sim_, 0);
  Endpoint plain(sim_, 1);
  Connect(rc, plain);
  for (size_t done = 0; done < 3000; done += 500) {
    plain.PostReceives(500);
    for (int i = 0; i < 500; ++i) {
      rc.Write(source_.Slice(0, 64), Buffer::address(), target_.key(), i);
    }
    ASSERT_TRUE(Await(rc.sends, done + 500));
  }
  EXPECT_THAT(Statuses(rc.sends), Each(kSuccess));
  EXPECT_EQ(plain.receives.size(), 3000U);

  rc.Send(0);
  ASSERT_TRUE(Await(rc.sends, 3001, 100us));
  EXPECT_EQ(rc.sends.back().status, kRemoteInvalidRequest);
}

TEST_F(Rc, AnErrorFlushesEveryRequestOnceAndInOrder) {
  Begin();
  SetFaults(sim_, "all:blackhole");
  a_->PostReceives(2);
  a_->Write({}, 0, 0);
  a_->Send(1);
  a_->Send(2);
  sim_.RunFor(200ms);
  a_->engine().qps().Fail(a_->qp());
  a_->Send(3);
  a_->PostReceives(1);
  sim_.RunFor(1s);
  for (const auto* completions : {&a_->sends, &a_->receives}) {
    EXPECT_THAT(Statuses(*completions), Each(kFlushed));
    for (size_t i = 0; i < completions->size(); ++i) {
      EXPECT_EQ((*completions)[i].id, i);
    }
  }
  EXPECT_EQ(a_->sends.size(), 4U);
  EXPECT_EQ(a_->receives.size(), 3U);
  EXPECT_TRUE(a_->events.empty());
}

}  // namespace
}  // namespace mrc::test
