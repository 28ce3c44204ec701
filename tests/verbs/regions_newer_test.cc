// ibv_alloc_buf and ibv_reg_mr_ex.

#include "verbs/regions_newer.h"

#include <unistd.h>

#include "verbs/verbs_end.h"

namespace mrc::test {
namespace {

// As rdma-core 65 has them, on a 64-bit machine.
using verbs::RegionAttributes;
static_assert(offsetof(RegionAttributes, access) == 8 &&
              offsetof(RegionAttributes, mask) == 16 &&
              offsetof(RegionAttributes, iova) == 24 &&
              offsetof(RegionAttributes, address) == 32 &&
              offsetof(RegionAttributes, fd) == 40 &&
              offsetof(RegionAttributes, fd_offset) == 48 &&
              offsetof(RegionAttributes, buffer) == 64);
static_assert(RegionAttributes::kIova == 1 && RegionAttributes::kAddress == 2 &&
              RegionAttributes::kFd == 4 && RegionAttributes::kFdOffset == 8 &&
              RegionAttributes::kBuffer == 32);

class VerbsBufferTest : public VerbsPairTest {
 protected:
  static constexpr size_t kSize = 10000;

  ~VerbsBufferTest() override { ibv_free_buf(buffer_); }

  ibv_mr* Register(RegionAttributes attr) const {
    return ibv_reg_mr_ex(pd_, reinterpret_cast<ibv_mr_init_attr*>(&attr));
  }
  // Writes 5 bytes there.
  void WriteTo(const ibv_mr& mr, uint64_t address) {
    std::memcpy(a_.memory.data(), "hello", 5);
    Work write = a_.Request(IBV_WR_RDMA_WRITE, 5);
    write.wr.rdma = {address, mr.rkey};
    ASSERT_EQ(a_.Post(write), 0);
    EXPECT_EQ(a_.Next().status, IBV_WC_SUCCESS);
  }

  ibv_pd* const pd_ = host_b_.pd.get();
  ibv_buf* buffer_ = nullptr;
  char* const bytes_ = static_cast<char*>(ibv_alloc_buf(pd_, kSize, &buffer_));
};

TEST_F(VerbsBufferTest, StartsAPageAndTakesWrites) {
  const auto address = reinterpret_cast<uintptr_t>(bytes_);
  EXPECT_EQ(address % getpagesize(), 0U);
  const auto mr =
      Own(ibv_reg_buf_mr(pd_, buffer_, bytes_ + 8, kSize - 8, kWritable));
  WriteTo(*mr, address + 8);
  EXPECT_STREQ(bytes_ + 8, "hello");
  EXPECT_MINUS_ONE(ibv_export_buf_dmabuf_fd(buffer_), ENODATA, "no dma-buf");
}

TEST_F(VerbsBufferTest, IsRegisteredUnderAnIovaByTheExtendedCall) {
  const auto mr =
      Own(Register({.length = kSize,
                    .access = kWritable,
                    .mask = RegionAttributes::kAddress |
                            RegionAttributes::kIova | RegionAttributes::kBuffer,
                    .iova = 0x1000,
                    .address = bytes_,
                    .buffer = buffer_}));
  WriteTo(*mr, 0x1010);
  EXPECT_STREQ(bytes_ + 16, "hello");
  EXPECT_NULL(Register({.length = 1, .mask = RegionAttributes::kFd}),
              EOPNOTSUPP, "comp_mask");
}

TEST_F(VerbsBufferTest, RefusesAnotherDomainAndWhatLiesOutside) {
  EXPECT_NULL(ibv_reg_buf_mr(host_a_.pd.get(), buffer_, bytes_, 1, 0), EINVAL,
              "same pd");
  EXPECT_NULL(ibv_reg_buf_mr(pd_, nullptr, bytes_, 1, 0), EINVAL, "same pd");
  EXPECT_NULL(ibv_reg_buf_mr(pd_, buffer_, bytes_ + 1, kSize, 0), EINVAL,
              "10000 bytes");
  EXPECT_NULL(ibv_reg_buf_mr(pd_, buffer_, a_.memory.data(), 1, 0), EINVAL,
              "10000 bytes");
  ibv_buf* none = nullptr;
  EXPECT_NULL(ibv_alloc_buf(pd_, SIZE_MAX, &none), ENOMEM, "cannot allocate");
}

}  // namespace
}  // namespace mrc::test
