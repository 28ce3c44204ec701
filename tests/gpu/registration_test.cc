// Which memory can be registered, how it is then reached, and what is left.

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "gpu/transfer_fixture.h"

namespace mrc::test {
namespace {

class GpuRegistration : public GpuTransfer {
 protected:
  GpuRegistration() { Open(); }

  ibv_mr* Register(cuda::DevicePtr address, size_t size) const {
    return ibv_reg_mr(host_b_->pd.get(), cuda::PointerTo(address), size,
                      kWritable);
  }
  ibv_mr* RegisterDmabuf(int fd, uint64_t offset, size_t size,
                         uint64_t iova) const {
    return ibv_reg_dmabuf_mr(host_b_->pd.get(), offset, size, iova, fd,
                             kWritable);
  }
  // -1 if this GPU cannot export one.
  static int DmabufOf(const GpuBuffer& buffer) {
    const cuda::Scope scope = OnGpu();
    int fd = -1;
    const auto get = Cuda().cuMemGetHandleForAddressRange;
    return get != nullptr && get(&fd, buffer.address(), buffer.size(),
                                 cuda::kHandleDmabuf, 0) == cuda::kSuccess
               ? fd
               : -1;
  }
  // Writes 100,000 bytes there, and returns them.
  std::vector<uint8_t> WriteTo(const ibv_mr& mr, uint64_t address) const {
    a_->memory.Fill(1);
    Transfer({{a_->memory.address(), 100000, a_->mr->lkey}},
             {{}, 0, mr.rkey, address});
    return {a_->memory.data(), a_->memory.data() + 100000};
  }
};

// In a process of its own, in which no test has loaded the driver yet.
TEST(LateDriverDeathTest, IsFoundThoughAnEarlierRegistrationFoundNone) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto look_load_look = [] {
    if (cuda::Driver::OfProgram() || cuda::Driver::OfProgram()) _exit(1);
    Cuda();
    _exit(cuda::Driver::OfProgram() ? 0 : 2);
  };
  EXPECT_EXIT(look_load_look(), testing::ExitedWithCode(0), "");
}

TEST_F(GpuRegistration, TakesPartOfAnAllocationUnderAnyAddress) {
  const GpuBuffer buffer(kMiB);
  const auto mr = Own(ibv_reg_mr_iova(host_b_->pd.get(), buffer.data() + 13,
                                      200000, 0x1000, kWritable));
  const auto sent = WriteTo(*mr, 0x1005);
  EXPECT_TRUE(buffer.Read(18, 100000) == sent);
}

TEST_F(GpuRegistration, RefusesMoreThanTheAllocation) {
  const GpuBuffer buffer(2 * kMiB);
  EXPECT_NULL(Register(buffer.address() + 8, 2 * kMiB), EFAULT, "ends 2097144");
  EXPECT_NULL(Register(buffer.address(), SIZE_MAX), EFAULT, "allocation");
}

TEST_F(GpuRegistration, RefusesMemoryThatHasBeenFreed) {
  const cuda::DevicePtr address = GpuBuffer(64 * kMiB).address();
  EXPECT_NULL(Register(address, 4096), EFAULT, "is not");
}

TEST_F(GpuRegistration, RefusesAHoleInAReservedRange) {
  const GpuBuffer buffer(4 * kMiB, 0, GpuBuffer::Kind::kMapped);
  EXPECT_NULL(Register(buffer.address() + 8, 4 * kMiB), EFAULT,
              "only what is mapped");
}

TEST_F(GpuRegistration, RefusesAPartThatTheGpuMayNotTouch) {
  const GpuBuffer buffer(4 * kMiB, 0, GpuBuffer::Kind::kMapped);
  buffer.SetAccess(2 * kMiB, cuda::kAccessNone);
  EXPECT_NULL(Register(buffer.address(), 2 * kMiB + 1), EFAULT,
              "cuMemSetAccess");
  WriteTo(*Own(Register(buffer.address(), 2 * kMiB)), buffer.address());
}

TEST_F(GpuRegistration, TakesAReadOnlyPartOnlyToSendFrom) {
  const GpuBuffer buffer(4 * kMiB, 0, GpuBuffer::Kind::kMapped);
  const std::vector<uint8_t> data = Noise(5000, 1);
  buffer.Write(3 * kMiB, data);
  buffer.SetAccess(2 * kMiB, cuda::kAccessRead);
  EXPECT_NULL(Register(buffer.address(), 4 * kMiB), EFAULT, "read-only");
  const auto mr =
      Own(ibv_reg_mr(host_a_->pd.get(), buffer.data(), 4 * kMiB, 0));
  Transfer({{buffer.address() + 3 * kMiB, 5000, mr->lkey}}, a_->peer);
  EXPECT_TRUE(std::equal(data.begin(), data.end(), b_->memory.data()));
}

TEST_F(GpuRegistration, LetsTheCpuWritePinnedAndManagedMemory) {
  for (const auto kind :
       {GpuBuffer::Kind::kPinned, GpuBuffer::Kind::kManaged}) {
    const GpuRegion target(*host_b_, kMiB, 0, kind);
    const auto sent = WriteTo(*target.mr, target.address());
    EXPECT_TRUE(target.Read(0, 100000) == sent);
  }
  EXPECT_ANY_THROW(host_b_->Counter("gpu_copy_calls"));
}

TEST_F(GpuRegistration, RefusesManagedMemoryThatTheCpuMayNotTouch) {
  MRC_NEEDS_THE_DOUBLE();
  const GpuBuffer buffer(4096, 0, GpuBuffer::Kind::kManaged);
  Double()->shares_managed_memory = false;
  EXPECT_NULL(Register(buffer.address(), 4096), ENOTSUP, "managed memory");
}

TEST_F(GpuRegistration, MakesDoWithThePrimaryContext) {
  MRC_NEEDS_THE_DOUBLE();
  Double()->one_context_only = true;
  const GpuRegion target(*host_b_, kMiB);
  const auto sent = WriteTo(*target.mr, target.address());
  EXPECT_TRUE(target.Read(0, 100000) == sent);
}

TEST_F(GpuRegistration, LeavesNothingOnceTheDeviceIsClosed) {
  MRC_NEEDS_THE_DOUBLE();
  const GpuBuffer first(kMiB, 0), second(kMiB, 1);
  const int64_t before = Double()->objects;
  WriteTo(*Own(Register(first.address(), kMiB)), first.address());
  WriteTo(*Own(Register(second.address(), kMiB)), second.address());
  EXPECT_GT(Double()->objects, before);
  b_.reset();
  host_b_.reset();
  EXPECT_EQ(Double()->objects, before);
}

TEST_F(GpuRegistration, TakesADmabufAtItsDeviceAddress) {
  const GpuBuffer buffer(2 * kMiB);
  const int fd = DmabufOf(buffer);
  if (fd < 0) GTEST_SKIP() << "this driver exports no dma-buf";
  const auto mr = Own(RegisterDmabuf(fd, 0, kMiB, buffer.address()));
  close(fd);
  const auto sent = WriteTo(*mr, buffer.address() + 3);
  EXPECT_TRUE(buffer.Read(3, 100000) == sent);
}

TEST_F(GpuRegistration, WritesThroughADmabufsMappingButSendsByCopy) {
  MRC_NEEDS_THE_DOUBLE();
  Double()->maps_dmabufs = true;
  const GpuBuffer buffer(kMiB);
  const int fd = DmabufOf(buffer);
  const auto mr =
      Own(RegisterDmabuf(fd, 5000, 200000, buffer.address() + 5000));
  close(fd);
  const uint64_t calls = Double()->work_calls;
  const auto sent = WriteTo(*mr, buffer.address() + 5001);
  EXPECT_TRUE(buffer.Read(5001, 100000) == sent);
  EXPECT_EQ(Double()->work_calls, calls);

  a_->memory.Fill(2);
  Post(*b_, {{buffer.address() + 5001, 100000, mr->lkey}}, b_->peer);
  AwaitSuccess(*b_);
  EXPECT_TRUE(a_->memory.Holds(1, 100000));
  EXPECT_GT(Double()->work_calls, calls);
}

TEST_F(GpuRegistration, TakesAnyOtherDmabufThatCanBeMapped) {
  const int fd = memfd_create("dmabuf", MFD_CLOEXEC);
  ASSERT_EQ(ftruncate(fd, kMiB), 0);
  const auto sent = WriteTo(*Own(RegisterDmabuf(fd, 4097, 200000, 0)), 2);
  std::vector<uint8_t> found(100000);
  EXPECT_EQ(pread(fd, found.data(), found.size(), 4099), 100000);
  EXPECT_TRUE(found == sent);

  EXPECT_NULL(RegisterDmabuf(fd, 1, kMiB, 0), EINVAL, "has 1048576 bytes");
  EXPECT_NULL(RegisterDmabuf(fd, UINT64_MAX, 2, 0), EINVAL, "not a part");
  close(fd);
  EXPECT_NULL(RegisterDmabuf(-1, 0, 1, 0), EBADF, "descriptor");
}

TEST_F(GpuRegistration, RefusesADmabufThatCannotBeReached) {
  MRC_NEEDS_THE_DOUBLE();
  const GpuBuffer buffer(kMiB);
  const int fd = DmabufOf(buffer);
  EXPECT_NULL(RegisterDmabuf(fd, 0, kMiB, 0), EOPNOTSUPP, "address as iova");
  close(fd);
}

TEST(GpuMemoryDeathTest, FaultsIfTheCpuTouchesIt) {
  MRC_NEEDS_THE_DOUBLE();
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const GpuBuffer buffer(4096);
  EXPECT_DEATH(std::exit(*static_cast<volatile uint8_t*>(buffer.data())), "");
}

}  // namespace
}  // namespace mrc::test
