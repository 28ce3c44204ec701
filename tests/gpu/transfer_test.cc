// Writes from and to GPU memory, through the public API.

#include <algorithm>
#include <array>
#include <cstdio>
#include <deque>
#include <thread>

#include "gpu/transfer_fixture.h"

namespace mrc::test {
namespace {

using namespace std::chrono_literals;
using Bytes = std::vector<uint8_t>;

constexpr char kEveryFault[] =
    "all:loss=2%,all:corrupt=1%,all:dup=2%,all:trim=1%,plane3:blackhole,"
    "plane5:delay=200us";

bool HasCompletion(mrc_cq* cq) {
  ibv_wc completion;
  return mrc_poll_cq(cq, 1, &completion) != 0;
}

TEST_F(GpuTransfer, GivesExactBytesAtOddSizesAndAddresses) {
  Open();
  const GpuRegion source(*host_a_, kMiB), target(*host_b_, kMiB);
  const Bytes data = Noise(kMiB, 1);
  source.Write(0, data);
  Bytes expected(kMiB);
  size_t from = 1;
  for (const size_t size :
       {1, 2, 3, 5, 63, 4095, 4096, 4097, 8191, 8193, 131071, 131073, 700001}) {
    from = (from * 7 + 3) % 1000;
    const size_t to = from * 131 % 9001;
    Transfer({source.Slice(from, size)}, target.At(to));
    std::copy_n(&data[from], size, &expected[to]);
    ASSERT_TRUE(target.Read() == expected) << size;
  }
}

TEST_F(GpuTransfer, GathersFromGpuAndHostMemoryWithinAPacket) {
  Open();
  const GpuRegion source(*host_a_, kMiB);
  const Bytes data = Noise(kMiB, 2);
  source.Write(0, data);
  a_->memory.Fill(3);
  Transfer({source.Slice(500000, 5000),
            {a_->memory.address(), 10, a_->mr->lkey},
            source.Slice(7, 1),
            source.Slice(9, 300000)},
           a_->peer);

  Bytes expected(&data[500000], &data[505000]);
  expected.insert(expected.end(), a_->memory.data(), a_->memory.data() + 10);
  expected.push_back(data[7]);
  expected.insert(expected.end(), &data[9], &data[300009]);
  EXPECT_TRUE(std::equal(expected.begin(), expected.end(), b_->memory.data()));
}

TEST_F(GpuTransfer, SendsWhatABufferHoldsWhenItIsPosted) {
  Open();
  const GpuRegion source(*host_a_, 65536), target(*host_b_, 65536);
  for (int round = 0; round < 20; ++round) {
    const Bytes data = Noise(65536, round);
    source.Write(0, data);
    Post(*a_, {source.Slice(0, 65536)}, target.At(0), &*b_);
    AwaitSuccess(*b_);
    ASSERT_TRUE(target.Read() == data) << round;
    AwaitSuccess(*a_);
  }
}

// cuMemcpy from pageable memory may return before the GPU has the bytes.
TEST_F(GpuTransfer, SendsWhatACopyThatHasReturnedPutThere) {
  using Kind = GpuBuffer::Kind;
  if (Cuda().cuCtxSetFlags == nullptr) GTEST_SKIP() << "needs CUDA 12.1";
  Open();
  for (const Kind kind : {Kind::kDevice, Kind::kMapped, Kind::kPool}) {
    const GpuRegion source(*host_a_, 2 * kMiB, 0, kind);
    for (int round = 0; round < 20; ++round) {
      const Bytes data = Noise(60000, round);
      const cuda::Scope scope = OnGpu();
      Must(Cuda().cuMemcpy(source.address(), cuda::AddressOf(data.data()),
                           data.size()));
      Transfer({source.Slice(0, data.size())}, a_->peer);
      ASSERT_TRUE(std::equal(data.begin(), data.end(), b_->memory.data()))
          << round;
    }
  }
}

class GpuContexts : public GpuTransfer,
                    public testing::WithParamInterface<const char*> {
 protected:
  GpuContexts() { Set("MRC_CUDA_CONTEXT", GetParam()); }
  ~GpuContexts() override { Set("MRC_CUDA_CONTEXT", ""); }
};
INSTANTIATE_TEST_SUITE_P(Both, GpuContexts, testing::Values("own", "primary"),
                         [](const auto& test) { return test.param; });

// More than the pinned memory of either end, on as many GPUs as there are.
TEST_P(GpuContexts, SurviveEveryFaultWithSeveralQpsAndEngines) {
  constexpr size_t kQps = 4, kEach = 10 * kMiB, kMessage = kEach / 16;
  Configure("engines = 2");
  Set("MRC_FAULTS", kEveryFault);
  Open();
  std::deque<Endpoint> senders, receivers;
  std::deque<GpuRegion> sources, targets;
  for (int qp = 0; qp < int{kQps}; ++qp) {
    Connect(senders.emplace_back(*host_a_), receivers.emplace_back(*host_b_));
    sources.emplace_back(*host_a_, kEach, qp / 2 % GpuCount())
        .Write(0, Noise(kEach, qp));
    targets.emplace_back(*host_b_, kEach, (qp + 1) / 2 % GpuCount());
  }
  for (size_t at = 0; at < kEach; at += kMessage) {
    for (size_t qp = 0; qp < kQps; ++qp) {
      Post(senders[qp], {sources[qp].Slice(at, kMessage)}, targets[qp].At(at));
    }
  }
  for (size_t qp = 0; qp < kQps; ++qp) {
    AwaitSuccess(senders[qp], kEach / kMessage);
    EXPECT_TRUE(targets[qp].Read() == Noise(kEach, qp)) << qp;
  }
  EXPECT_GT(host_a_->Counter("retransmits"), 100U);
}

TEST_P(GpuContexts, CarryManySmallScatteredWrites) {
  Open();
  const GpuRegion source(*host_a_, kMiB), target(*host_b_, kMiB);
  const Bytes data = Noise(kMiB, 4);
  source.Write(0, data);
  Bytes expected(kMiB);
  for (size_t i = 0; i < 60; ++i) {
    const size_t from = i * 37 % 60 * 16000, to = i * 11 % 60 * 16001;
    Post(*a_, {source.Slice(from, 8 + i)}, target.At(to));
    std::copy_n(&data[from], 8 + i, &expected[to]);
  }
  AwaitSuccess(*a_, 60);
  EXPECT_TRUE(target.Read() == expected);
}

// Such memory belongs to no context. The copies cross from one mapping to the
// next.
TEST_P(GpuContexts, ReachPoolsAndMappedRanges) {
  if (Cuda().cuMemAllocAsync == nullptr) GTEST_SKIP() << "no pools before 11.2";
  Open();
  for (const auto kind : {GpuBuffer::Kind::kMapped, GpuBuffer::Kind::kPool}) {
    const GpuRegion source(*host_a_, 6 * kMiB, 0, kind),
        target(*host_b_, 6 * kMiB, 0, kind);
    const Bytes data = Noise(5 * kMiB, 8);
    source.Write(100001, data);
    Transfer({source.Slice(100001, data.size())}, target.At(300007));
    EXPECT_TRUE(target.Read(300007, data.size()) == data);
  }
}

// Contexts take turns on a GPU, which an idle one does not show.
// tools/gpu-check.sh reports the time.
TEST_P(GpuContexts, CarrySmallWritesWhileAKernelRuns) {
  constexpr size_t kWrites = 100, kSize = 64, kAll = kWrites * kSize;
  Open();
  const GpuRegion source(*host_a_, kAll), target(*host_b_, kAll + 8);
  const Bytes data = Noise(kAll, 9);
  source.Write(0, data);
  const Spinner kernel(
      {target.address() + kAll, target.address(), kAll / 8, 25'000'000'000});
  const auto start = std::chrono::steady_clock::now();
  for (size_t at = 0; at < kAll; at += kSize) {
    Transfer({source.Slice(at, kSize)}, target.At(at));
  }
  std::printf("Each write took %.0Lf\n",
              (std::chrono::steady_clock::now() - start) / 1.0us / kWrites);
  Transfer({source.Slice(0, 8)}, target.At(kAll));
  EXPECT_EQ(kernel.Result().state, Spin::kSawFlag);
  EXPECT_EQ(kernel.Result().sum, SumOfWords(data));
}

TEST_F(GpuTransfer, NeedsNoCaller) {
  Open();
  const GpuRegion source(*host_a_, kMiB), target(*host_b_, kMiB);
  const Bytes data = Noise(kMiB, 5);
  source.Write(0, data);
  Post(*a_, {source.Slice(0, kMiB)}, target.At(0));
  Await([&] { return target.Read() == data; });
}

TEST_F(GpuTransfer, CompletesOnlyOnceTheGpuHasTheData) {
  MRC_NEEDS_THE_DOUBLE();
  Open();
  const GpuRegion target(*host_b_, 65536);
  a_->memory.Fill(1);
  Double()->paused = true;
  Post(*a_, {{a_->memory.address(), 65536, a_->mr->lkey}}, target.At(0), &*b_);
  Await([&] { return host_b_->Counter("packets_received") == 16; });
  std::this_thread::sleep_for(20ms);
  EXPECT_FALSE(HasCompletion(a_->cq));
  EXPECT_FALSE(HasCompletion(b_->cq));
  Double()->paused = false;
  AwaitSuccess(*b_);
  EXPECT_TRUE(
      std::ranges::equal(target.Read(), std::span(a_->memory.data(), 65536)));
}

TEST_F(GpuTransfer, OutlastsAGpuThatFallsFarBehind) {
  MRC_NEEDS_THE_DOUBLE();
  Open();
  const GpuRegion source(*host_a_, 24 * kMiB, 0, GpuBuffer::Kind::kPinned);
  const GpuRegion target(*host_b_, 24 * kMiB);
  source.Write(0, Noise(24 * kMiB, 6));
  Double()->paused = true;
  Post(*a_, {source.Slice(0, 24 * kMiB)}, target.At(0));
  Await([&] { return host_b_->Counter("nacks_sent") != 0; });
  Double()->paused = false;
  AwaitSuccess(*a_);
  EXPECT_TRUE(target.Read() == source.Read());
}

TEST_F(GpuTransfer, AQpThatWaitsForAGpuHoldsUpNoOther) {
  MRC_NEEDS_THE_DOUBLE();
  Open();
  const GpuRegion source(*host_a_, kMiB);
  Endpoint other_a(*host_a_), other_b(*host_b_);
  Connect(other_a, other_b);
  Double()->paused = true;
  Post(*a_, {source.Slice(0, kMiB)}, a_->peer);
  other_a.PostWrite(kMiB);
  AwaitSuccess(other_a);
  EXPECT_FALSE(HasCompletion(a_->cq));
  Double()->paused = false;
  AwaitSuccess(*a_);
}

// The double ends the process if a copy touches memory that has been freed.
TEST_F(GpuTransfer, EitherRegionCanGoInMidTransfer) {
  for (const bool source_goes : {true, false}) {
    a_.reset();
    b_.reset();
    Open();
    std::optional<GpuRegion> source(std::in_place, *host_a_, 8 * kMiB);
    std::optional<GpuRegion> target(std::in_place, *host_b_, 8 * kMiB);
    for (int i = 0; i < 60; ++i) {
      Post(*a_, {source->Slice(0, 8 * kMiB)}, target->At(0));
    }
    Await([&] { return host_b_->Counter("packets_received") > 100; });
    (source_goes ? source : target).reset();
    const std::vector<ibv_wc> all = AwaitCompletions(a_->cq, 60);
    const auto failed = std::ranges::find_if(all, &ibv_wc::status);
    ASSERT_NE(failed, all.end());
    EXPECT_EQ(failed->status,
              source_goes ? IBV_WC_LOC_PROT_ERR : IBV_WC_REM_ACCESS_ERR);
  }
}

TEST_F(GpuTransfer, AFailedCopyIsAnErrorAndNeverASuccess) {
  MRC_NEEDS_THE_DOUBLE();
  Open();
  const GpuRegion source(*host_a_, 65536), target(*host_b_, 65536);
  Endpoint other_a(*host_a_), other_b(*host_b_);
  Connect(other_a, other_b);
  Double()->faulty = true;
  Post(*a_, {source.Slice(0, 65536)}, a_->peer);
  EXPECT_EQ(AwaitCompletion(a_->cq).status, IBV_WC_LOC_PROT_ERR);
  EXPECT_NE(a_->error().find("GPU"), std::string::npos);

  Post(other_a, {{other_a.memory.address(), 65536, other_a.mr->lkey}},
       target.At(0), &other_b);
  EXPECT_EQ(AwaitCompletion(other_a.cq).status, IBV_WC_REM_OP_ERR);
  EXPECT_EQ(AwaitCompletion(other_b.cq).status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_NE(other_b.error().find("GPU"), std::string::npos);

  Double()->faulty = false;
  Endpoint next_a(*host_a_), next_b(*host_b_);
  Connect(next_a, next_b);
  Post(next_a, {source.Slice(0, 65536)}, target.At(0));
  AwaitSuccess(next_a);
}

// The field case: a kernel spins on a flag that we are to deliver, while
// another thread makes a call that waits for that kernel.
class SpinningKernel : public GpuTransfer {
 protected:
  enum Call { kFree, kCopy, kLoad };

  ~SpinningKernel() override { Set("MRC_CUDA_CONTEXT", ""); }

  Spin::State Run(Call call, std::chrono::nanoseconds patience) {
    Open();
    const GpuRegion source(*host_a_, kMiB), target(*host_b_, kMiB + 8);
    const Bytes data = Noise(kMiB, 7);
    source.Write(0, data);
    std::optional<GpuBuffer> spare(std::in_place, 64 * kMiB);

    const Spinner kernel({target.address() + kMiB, target.address(), kMiB / 8,
                          static_cast<uint64_t>(patience.count())});
    std::atomic<bool> returned = false;
    const std::jthread application([&] {
      const cuda::Scope scope = OnGpu();
      cuda::ModuleHandle module = nullptr;
      if (call == kFree) spare.reset();
      if (call == kCopy) spare->Read(0, 4096);
      if (call == kLoad) {
        Must(Cuda().cuModuleLoadData(&module, kSpinKernel));
        Must(Cuda().cuModuleUnload(module));
      }
      returned = true;
    });
    if (Double() != nullptr) {
      Await([&] { return Double()->waiting != 0 || returned; });
    } else {
      std::this_thread::sleep_for(200ms);
    }
    Transfer({source.Slice(0, kMiB)}, target.At(0));
    Transfer({source.Slice(0, 8)}, target.At(kMiB));
    const Spin& result = kernel.Result();
    if (result.state == Spin::kSawFlag) {
      EXPECT_EQ(result.sum, SumOfWords(data));
    }
    return result.state;
  }
};

TEST_F(SpinningKernel, GetsItsFlagWhileTheProgramFreesMemory) {
  EXPECT_EQ(Run(kFree, 25s), Spin::kSawFlag);
}

TEST_F(SpinningKernel, GetsItsFlagWhileTheProgramCopies) {
  EXPECT_EQ(Run(kCopy, 25s), Spin::kSawFlag);
}

TEST_F(SpinningKernel, GetsItsFlagWhileTheProgramLoadsAModule) {
  EXPECT_EQ(Run(kLoad, 25s), Spin::kSawFlag);
}

// The control, which shows that the double does deadlock.
TEST_F(SpinningKernel, StarvesInThePrimaryContext) {
  MRC_NEEDS_THE_DOUBLE();
  Set("MRC_CUDA_CONTEXT", "primary");
  EXPECT_EQ(Run(kFree, 1s), Spin::kGaveUp);
}

}  // namespace
}  // namespace mrc::test
