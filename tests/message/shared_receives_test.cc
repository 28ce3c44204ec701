// QPs that share a receive queue.

#include <gmock/gmock.h>

#include <deque>

#include "message/rc_end.h"

namespace mrc::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using enum WorkStatus;

class RcShared : public Rc {
 protected:
  RcShared() {
    for (int i = 0; i < 3; ++i) {
      Connect(senders_.emplace_back(sim_, 0),
              takers_.emplace_back(sim_, 1,
                                   QpSetup{.service = {{.shared = &shared_}}}));
      takers_.back().on_receive = [this](const Completion& one) {
        received_.push_back(one);
      };
    }
  }
  void Post(uint64_t id) {
    const Sge buffer = target_.Slice(id % 16 * 4096, 4096);
    EXPECT_EQ(shared_.Post({id, {&buffer, 1}}), PostResult::kOk);
  }

  int low_events_ = 0;
  message::SharedReceives shared_{0, {16, 1}, [this] { ++low_events_; }};
  std::deque<RcEnd> senders_;
  std::deque<RcEnd> takers_;
  std::vector<Completion> received_;
};

TEST_F(RcShared, OneReceiveAtATimeServesEverySender) {
  for (RcEnd& sender : senders_) {
    for (uint32_t i = 0; i < 50; ++i)
      sender.Send(i, {source_.Slice(i, 100 + i)});
  }
  std::map<uint32_t, uint32_t> next;
  for (size_t i = 0; i < 150; ++i) {
    Post(i);
    ASSERT_TRUE(Await(received_, i + 1)) << i;
    const uint32_t number = next[received_[i].qpn.value()]++;
    EXPECT_EQ(received_[i].id, i);
    ASSERT_EQ(received_[i].byte_count, 100 + number);
    EXPECT_EQ(target_.Read(i % 16 * 4096, 100 + number),
              source_.Read(number, 100 + number));
  }
  sim_.RunFor(1ms);
  for (const RcEnd& sender : senders_)
    EXPECT_THAT(Statuses(sender.sends),
                testing::AllOf(testing::SizeIs(50), Each(kSuccess)));
}

TEST_F(RcShared, AKeptSendCompletesOnlyOnceItIsInGpuMemory) {
  Post(0);
  for (int i = 0; i < 2; ++i)
    senders_[0].Send(i, {source_.Slice(0, i * 20000)});
  ASSERT_TRUE(Await(senders_[0].sends, 2));
  Buffer on_gpu(sim_.host(1), 20000, {.local_write = true, .late = true});
  const Sge buffer = on_gpu.Slice(0, 20000);
  shared_.Post({1, {&buffer, 1}});
  ASSERT_TRUE(Await(received_, 2));
  EXPECT_TRUE(on_gpu.Read(0, 20000) == source_.Read(0, 20000));
}

TEST_F(RcShared, AnEmptyQueueStopsASenderAtABound) {
  Post(0);
  for (int i = 0; i < 1000; ++i) senders_[0].Send(i, {source_.Slice(0, 4096)});
  sim_.RunFor(1s);
  EXPECT_LE(senders_[0].sends.size(), 2 + message::kSharedWindow / 4096);
  EXPECT_EQ(takers_[0].qp().state(), QpState::kSending);
}

TEST_F(RcShared, AKeptSendStillGetsItsReceiveWhenItsQpIsFailed) {
  Post(0);
  for (int i = 0; i < 2; ++i) senders_[0].Send(i);
  sim_.RunFor(10ms);
  Post(1);
  takers_[0].engine().qps().Fail(takers_[0].qp());
  ASSERT_TRUE(Await(received_, 2));
  EXPECT_THAT(Statuses(received_), Each(kSuccess));
}

TEST_F(RcShared, ASenderThatHasGivenUpTakesNoReceive) {
  senders_[0].SetRnr(0, 1);
  senders_[0].Send(0);
  sim_.RunFor(1s);
  EXPECT_THAT(Statuses(senders_[0].sends), ElementsAre(kReceiverNotReady));
  Post(0);
  sim_.RunFor(10ms);
  senders_[1].Send(0);
  EXPECT_TRUE(Await(received_, 1));
}

TEST_F(RcShared, TheLimitIsReportedOnce) {
  for (int i = 0; i < 8; ++i) Post(i);
  shared_.SetLow(4);
  for (size_t i = 1; i <= 8; ++i) {
    senders_[0].Send(i);
    ASSERT_TRUE(Await(received_, i));
    EXPECT_EQ(low_events_, i > 4 ? 1 : 0) << i;
  }
}

TEST_F(RcShared, AFailedQpLeavesTheReceivesToTheOthers) {
  Post(7);
  takers_[0].engine().qps().Fail(takers_[0].qp());
  EXPECT_THAT(takers_[0].events, ElementsAre(QpEvent::kLastReceive));
  senders_[1].Send(0);
  ASSERT_TRUE(Await(received_, 1));
  EXPECT_EQ(received_[0].status, kSuccess);
  EXPECT_EQ(received_[0].qpn, takers_[1].qp().qpn());
}

}  // namespace

}  // namespace mrc::test
