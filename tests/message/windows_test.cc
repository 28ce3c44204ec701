// Memory windows, and Send with Invalidate.

#include <gmock/gmock.h>

#include "message/rc_end.h"

namespace mrc::test {
namespace {

using enum WorkStatus;

class RcWindow : public Rc {
 protected:
  // Shows 100 bytes of the target, from 1000 on, for writing only.
  uint32_t Bind(bool zero_based = false) {
    Begin();
    const uint32_t key = b_->windows.Add(0, true, 12345).value() ^ 1;
    b_->PostMessage({{.rkey = key, .operation = Operation::kBind},
                     false,
                     message::Binding{Buffer::address(1000),
                                      100,
                                      target_.key(),
                                      {.write = true},
                                      zero_based}});
    EXPECT_TRUE(Await(b_->sends, 1));
    EXPECT_EQ(b_->sends.at(0).status, kSuccess);
    return key;
  }
  WorkStatus Outcome() {
    EXPECT_TRUE(Await(a_->sends, 1));
    sim_.RunFor(1ms);
    return std::exchange(a_->sends, {}).at(0).status;
  }
  WorkStatus Write(uint32_t key, uint64_t address, size_t size = 100) {
    a_->Write(source_.Slice(0, size), address, key);
    return Outcome();
  }
};

TEST_F(RcWindow, ShowsOnlyItsOwnBytesWithItsOwnRights) {
  EXPECT_EQ(Write(Bind(), Buffer::address(999)), kRemoteAccess);
  EXPECT_EQ(Write(Bind(), Buffer::address(1001)), kRemoteAccess);
  EXPECT_EQ(Write(Bind() ^ 1, Buffer::address(1000)), kRemoteAccess);
  const uint32_t key = Bind();
  a_->Read(0, {source_.Slice(0, 8)}, Buffer::address(1000), key);
  EXPECT_EQ(Outcome(), kRemoteAccess);
  EXPECT_TRUE(target_.blank());
  EXPECT_EQ(Write(Bind(true), 0), kSuccess);
  EXPECT_EQ(target_.Read(1000, 100), source_.Read(0, 100));
}

TEST_F(RcWindow, ASendWithInvalidateClosesItAfterTheWritesBefore) {
  const uint32_t key = Bind();
  b_->PostReceives(1);
  EXPECT_EQ(Write(key, Buffer::address(1000)), kSuccess);
  a_->PostMessage(
      {{.immediate = key, .operation = Operation::kSendWithInvalidate}});
  EXPECT_EQ(Outcome(), kSuccess);
  EXPECT_EQ(b_->receives.at(0).operation, Operation::kSendWithInvalidate);
  EXPECT_EQ(b_->receives.at(0).immediate, key);
  EXPECT_FALSE(b_->windows.AnyIsBoundTo(target_.key()));
  EXPECT_EQ(Write(key, Buffer::address(1000)), kRemoteAccess);
}

TEST_F(RcWindow, CannotBeBoundTwiceOrBeyondItsRegion) {
  for (const bool twice : {true, false}) {
    uint32_t key = Bind();
    if (!twice) key = b_->windows.Add(0, true, 99999).value();
    b_->PostMessage(
        {{.rkey = key, .operation = Operation::kBind},
         false,
         message::Binding{
             Buffer::address(1), twice ? 8 : kSize, target_.key(), {}, false}});
    ASSERT_TRUE(Await(b_->sends, 2));
    EXPECT_EQ(b_->sends[1].status, kWindowBind);
  }
}

}  // namespace

}  // namespace mrc::test
