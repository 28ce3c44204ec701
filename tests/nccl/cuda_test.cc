// The plugin with CUDA pointers, on the driver's double.

#include "gpu/gpu.h"
#include "nccl/plugin_fixture.h"
#include "os/descriptor.h"

namespace mrc::test {
namespace {

class GpuPlugin : public Plugin {
 protected:
  void SetUp() override {
    Plugin::SetUp();
    setenv("NCCL_MRC_CUDA", "1", 1);
    setenv("NCCL_PROTO", "Simple", 1);
    setenv("NCCL_MRC_QPS", "2", 1);
    setenv("MRC_FAULTS", "all:loss=1%,all:dup=1%,plane5:delay=200us", 1);
    Connect();
    source_.Write(0, data_);
  }

  void Carry(int size) {
    NcclBuffer from{source_.data(), static_cast<size_t>(size), 0, nullptr};
    NcclBuffer to{target_.data(), kHalf, 0, nullptr};
    // As in NCCL, one thread registers and another transfers.
    std::thread([&] {
      EXPECT_EQ(
          net_->RegisterCuda(sender_, from.address, kHalf, -1, &from.region),
          0);
      EXPECT_EQ(
          net_->RegisterCuda(receiver_, to.address, kHalf, -1, &to.region), 0);
    }).join();
    void* receive = Receive({to}, /*polled=*/false);
    void* send = Send(from);
    EXPECT_THAT(Await(receive), ElementsAre(size));

    // Before anything else can finish a copy that the completion left undone.
    std::vector<uint8_t> expected(data_.begin(), data_.begin() + size);
    expected.push_back(0);
    EXPECT_TRUE(target_.Read(0, size + 1) == expected) << size;
    Await(send);
    net_->Deregister(sender_, from.region);
    net_->Deregister(receiver_, to.region);
  }

  const std::vector<uint8_t> data_ = Noise(kHalf, 1);
  const GpuBuffer source_{kHalf};
  const GpuBuffer target_{kHalf};
};

TEST_F(GpuPlugin, NeedsNoFlushAfterAReceive) {
  for (const int size : {0, 1, 4097, 524289, 3000001}) Carry(size);
}

TEST_F(GpuPlugin, RefusesAReceiveThatTheGpuWouldPoll) {
  NcclBuffer to{target_.data(), kHalf, 0, nullptr};
  ASSERT_EQ(net_->RegisterCuda(receiver_, to.address, kHalf, -1, &to.region),
            0);
  void* request = nullptr;
  EXPECT_EQ(net_->Receive(receiver_, {&to, 1}, &request, /*polled=*/true),
            kNcclInvalidUsage);
  EXPECT_EQ(request, nullptr);
  EXPECT_THAT(Net::Log(), HasSubstr("unset NCCL_MRC_CUDA"));
  net_->Deregister(receiver_, to.region);
}

TEST_F(GpuPlugin, WritesThroughADmaBufOnlyIfItCanBeMapped) {
  MRC_NEEDS_THE_DOUBLE();
  for (const bool maps : {false, true}) {
    Double()->maps_dmabufs = maps;
    const cuda::Scope scope = OnGpu();
    int fd = -1;
    Must(Cuda().cuMemGetHandleForAddressRange(&fd, target_.address(), kHalf,
                                              cuda::kHandleDmabuf, 0));
    const Descriptor owner(fd);
    void* region = nullptr;
    ASSERT_EQ(net_->RegisterCuda(receiver_, target_.data(), kHalf, fd, &region),
              0);

    const uint64_t calls = Double()->work_calls;
    void* receive =
        Receive({{target_.data() + 1, 70000, 0, region}}, /*polled=*/false);
    Await(Send(Source(maps, 70000)));
    Await(receive);
    EXPECT_EQ(Double()->work_calls == calls, maps);
    EXPECT_EQ(std::memcmp(target_.Read(1, 70000).data(), &memory_[maps], 70000),
              0);
    net_->Deregister(receiver_, region);
  }
  Double()->maps_dmabufs = false;
}

}  // namespace
}  // namespace mrc::test
