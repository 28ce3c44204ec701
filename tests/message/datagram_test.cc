// UD, under virtual time.

#include <gmock/gmock.h>

#include <set>

#include "message/rc_end.h"

namespace mrc::test {
namespace {

using enum WorkStatus;

class Ud : public Rc {
 protected:
  static constexpr uint32_t kGrh = 40;

  Ud() {
    Begin({.service = {{.datagrams = true}}});
    b_->attributes().qkey = 17;
  }
  void Send(uint32_t number, uint32_t size = 64, uint32_t qkey = 17) {
    const Sge source = source_.Slice(number, size);
    EXPECT_EQ(a_->PostMessage({{.source = {&source, 1},
                                .immediate = number,
                                .with_immediate = true,
                                .operation = Operation::kSendWithImmediate},
                               false,
                               message::Destination{a_->host().address(),
                                                    b_->host().address(),
                                                    b_->qp().qpn(), qkey, 0}}),
              PostResult::kOk);
  }
};

TEST_F(Ud, ADatagramComesAfterItsSendersAddress) {
  b_->Receive(5, {target_.Slice(0, 5000)});
  Send(3, 4095);
  ASSERT_TRUE(Await(b_->receives, 1));
  EXPECT_EQ(b_->receives[0].byte_count, kGrh + 4095);
  EXPECT_EQ(b_->receives[0].source, a_->qp().qpn());
  EXPECT_EQ(IpAddress::FromV6(target_.data() + 8), a_->host().address());
  EXPECT_EQ(target_.Read(kGrh, 4095), source_.Read(3, 4095));
  EXPECT_TRUE(IsBlank(target_.data() + kGrh + 4095, 100));
}

TEST_F(Ud, OneWithNoReceiveOrAWrongKeyIsDropped) {
  Send(0);
  sim_.RunFor(10ms);
  b_->Receive(0, {target_.Slice(0, 200)});
  Send(1, 64, 18);
  Send(2);
  sim_.RunFor(10ms);
  ASSERT_EQ(b_->receives.size(), 1U);
  EXPECT_EQ(b_->receives[0].immediate, 2U);
  EXPECT_EQ(b_->count(QpCounter::kDatagramsDropped), 2U);
}

TEST_F(Ud, OneThatIsTooLongFailsItsReceive) {
  b_->Receive(0, {target_.Slice(0, kGrh + 63)});
  Send(0);
  ASSERT_TRUE(Await(b_->receives, 1));
  EXPECT_EQ(b_->receives[0].status, kLocalLength);
  EXPECT_TRUE(target_.blank());
}

TEST_F(Ud, EachComesOnceDespiteLossAndASilentPlane) {
  constexpr uint32_t kCount = 500;
  for (const char* faults :
       {"all:loss=10%",
        "plane0:blackhole,plane1:blackhole,plane2:blackhole,all:loss=1%"}) {
    SetFaults(sim_, faults);
    b_->receives.clear();
    for (uint32_t i = 0; i < kCount; ++i) {
      b_->Receive(i, {target_.Slice(0, 200)});
      Send(i);
    }
    b_->Receive(0, {target_.Slice(0, 200)});
    sim_.RunFor(5s);
    std::multiset<uint32_t> numbers;
    for (const Completion& one : b_->receives) numbers.insert(one.immediate);
    EXPECT_EQ(numbers.size(), kCount);
    for (uint32_t i = 0; i < kCount; ++i) ASSERT_EQ(numbers.count(i), 1U) << i;
  }
}

}  // namespace

}  // namespace mrc::test
