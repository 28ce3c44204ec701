// How many calls a transfer takes, the order in which a GPU sees it, and the
// direct path.

#include "device/gpu_access.h"
#include "gpu/engine_fixture.h"

namespace mrc::test {
namespace {

constexpr size_t kMiB = 1 << 20;

class Staging : public GpuEngines {
 protected:
  Staging() { source_.Write(0, data_); }

  const Bytes data_ = Noise(8 * kMiB, 1);
  const GpuBuffer source_{8 * kMiB};
  const GpuBuffer target_{8 * kMiB};
};

TEST_F(Staging, MergesNeighboursThoughTheyArriveShuffled) {
  Open("plane1:delay=15us,plane4:delay=25us");
  Post(Connect(), sender_->Register(source_), receiver_->Register(target_));
  Finish();
  EXPECT_TRUE(target_.Read() == data_);
  // Of 2,048 packets.
  EXPECT_LE(sender_->CopyCalls(), 20U);
  EXPECT_LE(receiver_->CopyCalls(), 2048U / 8);
}

TEST_F(Staging, MergesNeighbouringMessages) {
  Open();
  Qp& qp = Connect();
  const Sge from = sender_->Register(source_),
            to = receiver_->Register(target_);
  for (size_t i = 0; i < 1000; ++i) {
    Post(qp, Part(from, i * 100, 100), Part(to, i * 100, 100));
  }
  Finish();
  EXPECT_TRUE(target_.Read(0, 100000) == source_.Read(0, 100000));
  EXPECT_LE(sender_->CopyCalls(), 2U);
  EXPECT_LE(receiver_->CopyCalls(), 1000U / 16);
}

TEST_F(Staging, QueuesScatteredMessagesTogetherIfTheDriverCan) {
  MRC_NEEDS_THE_DOUBLE();
  Open();
  Qp& qp = Connect();
  const Sge from = sender_->Register(source_),
            to = receiver_->Register(target_);
  for (const size_t start : {0, 64}) {
    Double()->refuses_batches = start != 0;
    for (size_t at = start; at < 8 * kMiB; at += 8192) {
      Post(qp, Part(from, at, 8), Part(to, at, 8));
    }
    Finish();
    for (size_t at = start; at < 8 * kMiB; at += 8192) {
      ASSERT_EQ(target_.Read(at, 8), source_.Read(at, 8));
    }
    if (start != 0) continue;
    EXPECT_LE(sender_->CopyCalls() + receiver_->CopyCalls(), 1024U / 16);
  }
}

TEST_F(Staging, ServesRetransmissionsFromWhatItHasFetched) {
  Open("all:loss=5%");
  Qp& qp = Connect();
  Post(qp, sender_->Register(source_), receiver_->Register(target_));
  Finish();
  EXPECT_TRUE(target_.Read() == data_);
  EXPECT_GT(qp.counters()[QpCounter::kRetransmits], 50U);
  EXPECT_LE(sender_->CopyCalls(), 20U);
}

// Together they would run four times as far ahead as the reader has room for.
TEST_F(Staging, SharesTheCacheAmongManyQps) {
  Open("all:loss=1%");
  const GpuBuffer wide(64 * kMiB);
  const Sge from = sender_->Register(source_), to = receiver_->Register(wide);
  for (size_t qp = 0; qp < 32; ++qp) {
    Post(Connect(), Part(from, qp * 4099, 2 * kMiB),
         Part(to, qp * 2 * kMiB, 2 * kMiB));
  }
  Finish();
  for (size_t qp = 0; qp < 32; ++qp) {
    ASSERT_TRUE(wide.Read(qp * 2 * kMiB, 2 * kMiB) ==
                source_.Read(qp * 4099, 2 * kMiB));
  }
  EXPECT_LE(sender_->reader->Requested(), 3 * 64 * kMiB);
}

TEST_F(Staging, LetsTheLastOfOverlappingOrderedWritesWin) {
  Open("plane2:delay=50us,all:loss=1%");
  Qp& qp = Connect(true);
  const Sge from = sender_->Register(source_),
            to = receiver_->Register(target_);
  Bytes expected(60000);
  Random random(2);
  for (int i = 0; i < 300; ++i) {
    const uint32_t at = random.Below(kMiB), offset = random.Below(30000),
                   size = 1 + random.Below(i % 2 == 0 ? 200 : 30000);
    Post(qp, Part(from, at, size), Part(to, offset, size));
    std::copy_n(&data_[at], size, &expected[offset]);
  }
  Finish();
  EXPECT_TRUE(target_.Read(0, 60000) == expected);
}

// Data and then a flag, as RC programs write them, with a kernel watching.
class DataThenFlag : public Staging {
 protected:
  static constexpr size_t kData = 40000;

  enum class Flag : uint8_t { kNextMessage, kEndOfMessage };

  bool KernelSeesTheData(bool ordered, Flag flag) {
    Open();
    Qp& qp = Connect(ordered);
    const Sge from = sender_->Register(source_),
              to = receiver_->Register(target_);
    const Spinner kernel({target_.address() + kData, target_.address(),
                          kData / 8, 20'000'000'000});
    if (flag == Flag::kNextMessage) {
      Post(qp, Part(from, 0, kData), to);
      Post(qp, Part(from, kData, 8), Part(to, kData, 8));
    } else {
      Post(qp, Part(from, 0, kData + 8), to);
    }
    Finish();
    EXPECT_EQ(kernel.Result().state, Spin::kSawFlag);
    return kernel.Result().sum == SumOfWords(std::span(data_).first(kData));
  }
};

TEST_F(DataThenFlag, AreSeenInOrderOnAnOrderedQp) {
  EXPECT_TRUE(KernelSeesTheData(true, Flag::kNextMessage));
}

TEST_F(DataThenFlag, AreSeenInOrderWithinAMessage) {
  EXPECT_TRUE(KernelSeesTheData(true, Flag::kEndOfMessage));
}

TEST_F(DataThenFlag, AreMergedOnAnyOtherQp) {
  MRC_NEEDS_THE_DOUBLE();
  EXPECT_FALSE(KernelSeesTheData(false, Flag::kNextMessage));
}

TEST_F(DataThenFlag, AreSeenInOrderAcrossGpus) {
  MRC_NEEDS_THE_DOUBLE();
  Open();
  Qp& qp = Connect(true);
  const GpuBuffer slow(kData, 1);
  const Sge from = sender_->Register(source_);
  Post(qp, Part(from, 0, kData), receiver_->Register(slow, 1));
  Post(qp, Part(from, kData, 8), receiver_->Register(target_));
  for (int turn = 0; target_.Read(0, 8) == Bytes(8); ++turn, now_ += 1us) {
    ASSERT_LT(turn, 10000);
    sender_->engine->Turn();
    receiver_->engine->Turn();
  }
  EXPECT_TRUE(slow.Read() == source_.Read(0, kData));
  Finish();
}

// Cached memory cannot show the barrier itself, only that no byte is lost at
// it.
TEST(MappedPlacement, SplitsAFenceAtAnyAlignment) {
  const auto context =
      cuda::Context::Open(Cuda(), 0, cuda::Context::Kind::kPrimary, 0).value();
  cuda::Placer placer(cuda::Pinned(nullptr, {}), Logger());
  const std::vector<uint8_t> data = Noise(300, 1);
  for (size_t offset = 0; offset < 8; ++offset) {
    for (const size_t size : {1, 7, 8, 9, 16, 300}) {
      std::vector<uint8_t> mapping(320), expected(320);
      const cuda::Memory memory{context.get(), 0, mapping.data()};
      const uint64_t placement = placer.Submit(
          {.gpu = &memory}, offset, std::span(data).first(size), true);
      EXPECT_LT(placer.Finished(), placement);
      placer.Poll(false);
      EXPECT_EQ(placer.Finished(), placement);
      std::copy_n(data.begin(), size, &expected[offset]);
      EXPECT_TRUE(mapping == expected) << offset << " " << size;
    }
  }
}

class DirectPath : public Staging {
 protected:
  void SetUp() override {
    if (cuda::CrcKernelImage() == nullptr) GTEST_SKIP() << "built without nvcc";
  }
  Sge RegisterSource() {
    return sender_->Register(source_, 0, {.zero_copy = true});
  }
  uint64_t BadIcrcs() const {
    return receiver_->engine->reporter().counters[EngineCounter::kBadIcrc];
  }
};

TEST_F(DirectPath, CopiesNoPayloadAndGetsEveryIcrcRight) {
  Open();
  const Sge from = RegisterSource(), to = receiver_->Register(target_);
  size_t at = 1;
  uint64_t packets = 0;
  for (const uint32_t mtu : {256, 4096}) {
    Qp& qp = Connect(false, mtu);
    for (const size_t size : {16384, 16385, 20002, 140003, 400000}) {
      Post(qp, Part(from, at, size), Part(to, at, size));
      at += size;
      packets += (size + mtu - 1) / mtu;
    }
  }
  Finish();
  EXPECT_TRUE(target_.Read(1, at - 1) == source_.Read(1, at - 1));
  EXPECT_EQ(BadIcrcs(), 0U);
  EXPECT_EQ(sender_->nic.direct_frames(), packets);
  EXPECT_EQ(sender_->CopyCalls(), 0U);
  EXPECT_LE(sender_->contexts[0]->launches, 2U);
}

TEST_F(DirectPath, IsOnlyForMemoryThatOurKernelCanRead) {
  MRC_NEEDS_THE_DOUBLE();
  const auto prepare = [&](bool primary_context) {
    GpuAccess gpus({}, primary_context, Logger());
    const cuda::Pointer pointer =
        cuda::FindPointer(source_.address(), 1).value().value();
    return gpus.PrepareCrcs({gpus.Reach(pointer).value(), pointer.address});
  };
  EXPECT_EQ(prepare(false), absl::OkStatus());
  Double()->isolates_contexts = true;
  EXPECT_NE(prepare(false).message().find("MRC_CUDA_CONTEXT=primary"),
            absl::string_view::npos);
  EXPECT_EQ(prepare(true), absl::OkStatus());
}

TEST_F(DirectPath, ResendsByCopyAndStagesSmallMessages) {
  Open("all:loss=5%");
  Qp& qp = Connect();
  const Sge from = RegisterSource(), to = receiver_->Register(target_);
  Post(qp, Part(from, 0, kMiB), to);
  Post(qp, Part(from, kMiB, 100), Part(to, kMiB, 100));
  Finish();
  EXPECT_TRUE(target_.Read(0, kMiB + 100) == source_.Read(0, kMiB + 100));
  EXPECT_GT(qp.counters()[QpCounter::kRetransmits], 0U);
  EXPECT_EQ(sender_->nic.direct_frames(), 256U);
}

TEST_F(DirectPath, RecoversIfTheSourceChangesUnderItsCrcs) {
  MRC_NEEDS_THE_DOUBLE();
  Open();
  Post(Connect(), Part(RegisterSource(), 0, kMiB),
       receiver_->Register(target_));
  for (int turn = 0; sender_->nic.direct_frames() == 0; ++turn) {
    ASSERT_LT(turn, 100);
    sender_->engine->Turn();
  }
  const Bytes changed = Noise(8192, 9);
  source_.Write(kMiB - 8192, changed);
  Finish();
  EXPECT_EQ(BadIcrcs(), 2U);
  EXPECT_TRUE(target_.Read(0, kMiB) == source_.Read(0, kMiB));
}

}  // namespace
}  // namespace mrc::test
