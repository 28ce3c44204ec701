// Reads and atomics, under virtual time.

#include <gmock/gmock.h>

#include "message/rc_end.h"

namespace mrc::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using enum WorkStatus;

TEST_F(Rc, ReadsOfEverySizeLandExactlyInScatteredBuffers) {
  target_.Randomize(2);
  Begin({.connect = {.mtu = 1024}});
  for (const uint32_t size : {0, 1, 3, 1023, 1024, 1025, 30000}) {
    source_.Clear();
    a_->sends.clear();
    const uint32_t head = size / 3;
    a_->Read(size, {source_.Slice(40001, head), source_.Slice(3, size - head)},
             Buffer::address(5), target_.key());
    ASSERT_TRUE(Await(a_->sends, 1));
    EXPECT_EQ(a_->sends[0].status, kSuccess);
    EXPECT_EQ(a_->sends[0].byte_count, size);
    Bytes expected(kSize, kBlank);
    std::copy_n(target_.data() + 5, head, &expected[40001]);
    std::copy_n(target_.data() + 5 + head, size - head, &expected[3]);
    EXPECT_TRUE(source_.Read(0, kSize) == expected) << size;
  }
}

TEST_F(Rc, EachAtomicIsDoneOnceUnderLossAndDuplication) {
  constexpr uint64_t kCount = 1000;
  Begin();
  SetFaults(sim_, "all:loss=10%,all:dup=20%,plane3:blackhole");
  std::memset(target_.data(), 0, 8);
  for (uint64_t i = 0; i < kCount; ++i)
    a_->Add(i, source_.Slice(8 * i, 8), Buffer::address(), target_.key(), 1);
  ASSERT_TRUE(Await(a_->sends, kCount, 10s));
  const auto* seen = reinterpret_cast<const uint64_t*>(source_.data());
  for (uint64_t i = 0; i < kCount; ++i) ASSERT_EQ(seen[i], i);
  EXPECT_EQ(*reinterpret_cast<const uint64_t*>(target_.data()), kCount);
}

TEST_F(Rc, ABadFetchFailsAfterThoseBeforeItHaveSucceeded) {
  Buffer only_written(sim_.host(1), 64);
  Region gpu = kReceivable;
  gpu.late = true;
  const Buffer on_gpu(sim_.host(1), 64, gpu);
  const Sge into = source_.Slice(0, 8);
  const Sge unknown{Buffer::address(), 8, source_.key() + 1};
  const uint64_t at = Buffer::address();
  const std::pair<std::function<void()>, WorkStatus> cases[] = {
      {[&] { a_->Read(1, {into}, at, only_written.key()); }, kRemoteAccess},
      {[&] { a_->Add(1, into, at, only_written.key(), 1); }, kRemoteAccess},
      {[&] { a_->Read(1, {into}, at + kSize - 7, target_.key()); },
       kRemoteAccess},
      {[&] { a_->Add(1, into, at + 4, target_.key(), 1); },
       kRemoteInvalidRequest},
      {[&] { a_->Add(1, into, at, on_gpu.key(), 1); }, kRemoteInvalidRequest},
      {[&] { a_->Read(1, {unknown}, at, target_.key()); }, kLocalProtection},
      {[&] { a_->Add(1, source_.Slice(0, 4), at, target_.key(), 1); },
       kLocalLength}};
  for (const auto& [post, status] : cases) {
    Begin();
    a_->Read(0, {source_.Slice(100, 50000)}, at, target_.key());
    post();
    a_->Add(2, into, at, target_.key(), 1);
    ASSERT_TRUE(Await(a_->sends, 3));
    EXPECT_THAT(Statuses(a_->sends), ElementsAre(kSuccess, status, kFlushed));
    sim_.RunFor(1ms);
  }
  EXPECT_TRUE(target_.blank() && only_written.blank());
}

TEST_F(Rc, TheQpsAccessFlagsCanForbidReads) {
  Begin();
  b_->attributes().rights.read = false;
  a_->Read(0, {source_.Slice(0, 8)}, Buffer::address(), target_.key());
  ASSERT_TRUE(Await(a_->sends, 1));
  EXPECT_EQ(a_->sends[0].status, kRemoteInvalidRequest);
  EXPECT_THAT(b_->qp().error(), HasSubstr("access flags"));
}

TEST_F(Rc, AReadOfAPlainMrcQpIsRefusedAtOnce) {
  RcEnd rc(sim_, 0);
  Endpoint plain(sim_, 1);
  Connect(rc, plain);
  rc.Read(0, {source_.Slice(0, 8)}, Buffer::address(), target_.key());
  ASSERT_TRUE(Await(rc.sends, 1, 100us));
  EXPECT_EQ(rc.sends[0].status, kRemoteInvalidRequest);
}

TEST_F(Rc, AReadFailsIfThePeerDiesBeforeItAnswers) {
  Begin({.send = {.retry = {{.period = 64ms, .exponential = 0}}}});
  Tap(sim_, [](const fabric::Route& route, const wire::Packet& packet) {
    return route.source_host == 0 || !IsWrite(packet.bth.opcode);
  });
  a_->Read(0, {source_.Slice(0, 8)}, Buffer::address(), target_.key());
  sim_.RunFor(1ms);
  SetFaults(sim_, "all:blackhole");
  ASSERT_TRUE(Await(a_->sends, 1, 2s));
  EXPECT_EQ(a_->sends[0].status, kRetryExceeded);
}

TEST_F(Rc, ReadsAreAnsweredWhileTheOtherEndWaitsForAReceive) {
  Begin();
  b_->Send(0);
  for (int i = 0; i < 300; ++i)
    a_->Read(i, {source_.Slice(0, 64)}, Buffer::address(), target_.key());
  ASSERT_TRUE(Await(a_->sends, 300));
  EXPECT_THAT(Statuses(a_->sends), Each(kSuccess));
  EXPECT_TRUE(b_->sends.empty());
}

}  // namespace

}  // namespace mrc::test
