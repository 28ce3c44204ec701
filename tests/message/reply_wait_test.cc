// When the completion of a Write waits for the peer's reply.

#include "message/reply_wait.h"

#include <gmock/gmock.h>

#include "message/rc_end.h"

namespace mrc::test {
namespace {

class TradedWrites : public testing::Test {
 protected:
  static constexpr size_t kSize = 20000;
  // Above a round trip, and below ReplyWait's patience.
  static constexpr Duration kPrompt = 25us;

  TradedWrites() {
    Connect(a_, b_);
    for (int i = 0; i < 2; ++i) {
      Ping();
      Reply();
    }
  }

  // Returns whether the Write completes promptly.
  bool Ping() {
    a_.sends.clear();
    a_.Write({}, 0, 0);
    return Completes(kPrompt);
  }
  bool Completes(Duration limit) {
    return sim_.RunUntil([&] { return !a_.sends.empty(); }, limit);
  }
  void PostReply() {
    source_.Randomize(++replies_);
    b_.Write(source_.Slice(0, kSize), Buffer::address(), target_.key());
  }
  void Reply() {
    PostReply();
    sim_.RunFor(200us);
  }

  sim::Simulation sim_{{}};
  Buffer source_{sim_.host(1), kSize};
  Buffer target_{sim_.host(0), kSize};
  RcEnd a_{sim_, 0};
  RcEnd b_{sim_, 1};
  int replies_ = 0;
};

TEST_F(TradedWrites, AWriteCompletesOnceAllOfTheReplyIsInMemory) {
  EXPECT_FALSE(Ping());
  PostReply();
  ASSERT_TRUE(Completes(15us));
  EXPECT_EQ(target_.Read(0, kSize), source_.Read(0, kSize));
}

TEST_F(TradedWrites, AReplyThatNeedsTheCompletionIsSeldomWaitedFor) {
  int waits = 0;
  for (int i = 0; i < 300; ++i) {
    waits += Ping() ? 0 : 1;
    ASSERT_TRUE(Completes(message::ReplyWait::kPatience));
    Reply();
  }
  EXPECT_THAT(waits, testing::AllOf(testing::Gt(1), testing::Le(12)));
}

TEST_F(TradedWrites, APeerThatStreamsCannotKeepACompletionBack) {
  const auto stream = [&] {
    b_.Write(source_.Slice(0, 8), Buffer::address(), target_.key());
  };
  b_.on_send = [&](const Completion&) { stream(); };
  stream();
  // Each wait would be as long as the last one and the pause together.
  for (int i = 0; i < 4; ++i) {
    sim_.RunFor(3ms);
    Ping();
    ASSERT_TRUE(Completes(message::ReplyWait::kLongest)) << "Write " << i;
  }
}

TEST_F(TradedWrites, AProgramThatPostsReceivesNeverWaits) {
  a_.PostReceives(1);
  EXPECT_TRUE(Ping());
}

TEST_F(TradedWrites, AnotherRequestOrAnErrorEndsTheWait) {
  ASSERT_FALSE(Ping());
  a_.Write({}, 0, 0);
  EXPECT_TRUE(Completes(1us));
  Reply();
  ASSERT_EQ(a_.sends.size(), 2U);
  EXPECT_LT(a_.sends[0].id, a_.sends[1].id);

  ASSERT_FALSE(Ping());
  a_.engine().qps().Fail(a_.qp());
  sim_.RunFor(1us);
  EXPECT_THAT(Statuses(a_.sends), testing::ElementsAre(WorkStatus::kSuccess));
}

}  // namespace
}  // namespace mrc::test
