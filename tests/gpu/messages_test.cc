// Sends, Reads and atomics of verbs, in GPU memory.

#include <gtest/gtest.h>

#include <numeric>

#include "gpu/transfer_fixture.h"
#include "verbs/verbs_end.h"

namespace mrc::test {
namespace {

class GpuMessages : public VerbsPairTest {
 protected:
  static constexpr uint32_t kSize = 300001;
  static constexpr int kRights =
      kWritable | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

  GpuMessages() {
    std::iota(data_.begin(), data_.end(), 1);
    ibv_qp_attr attr{};
    attr.qp_access_flags = kRights;
    Require(ibv_modify_qp(b_.qp.get(), &attr, IBV_QP_ACCESS_FLAGS) == 0);
    far_.mr = Own(ibv_reg_mr(host_b_.pd.get(), far_.data(), kSize, kRights));
  }

  std::vector<uint8_t> data_ = std::vector<uint8_t>(kSize);
  GpuRegion near_{host_a_, kSize};
  GpuRegion far_{host_b_, kSize};
};

TEST_F(GpuMessages, ASendGoesFromGpuToGpu) {
  near_.Write(0, data_);
  ASSERT_EQ(b_.Receive(0, {far_.Slice(0, 7), far_.Slice(7, kSize - 7)}), 0);
  ASSERT_EQ(a_.Post(Work(IBV_WR_SEND, near_.Slice(0, kSize), {}, 0)), 0);
  EXPECT_EQ(b_.Next().status, IBV_WC_SUCCESS);
  EXPECT_TRUE(far_.Read() == data_);
  EXPECT_EQ(a_.Next().status, IBV_WC_SUCCESS);
}

TEST_F(GpuMessages, AReadGoesFromGpuToGpuButAnAtomicIsRefused) {
  far_.Write(0, data_);
  ASSERT_EQ(
      a_.Post(Work(IBV_WR_RDMA_READ, near_.Slice(0, kSize), far_.At(0), 0)), 0);
  EXPECT_EQ(a_.Next().status, IBV_WC_SUCCESS);
  EXPECT_TRUE(near_.Read() == data_);

  Work add(IBV_WR_ATOMIC_FETCH_AND_ADD, a_.Slice(8), {}, 0);
  add.wr.atomic = {far_.address(), 1, 0, far_.mr->rkey};
  ASSERT_EQ(a_.Post(add), 0);
  EXPECT_EQ(a_.Next().status, IBV_WC_REM_INV_REQ_ERR);
  EXPECT_TRUE(far_.Read() == data_);
}

}  // namespace

}  // namespace mrc::test
