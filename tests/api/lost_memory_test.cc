// Registered memory that the program takes away without deregistering it.

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <linux/userfaultfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <csetjmp>
#include <csignal>
#include <fstream>
#include <optional>
#include <thread>

#include "api/rig.h"
#include "verbs/verbs_end.h"

namespace mrc::test {
namespace {

constexpr size_t kRange = Endpoint::kSize;

uint8_t* MapRange(void* at = nullptr, int flags = 0, int file = -1,
                  size_t size = kRange) {
  void* pages = mmap(
      at, size, PROT_READ | PROT_WRITE,
      flags | (file < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED), file, 0);
  Require(pages != MAP_FAILED && (at == nullptr || pages == at));
  return static_cast<uint8_t*>(pages);
}

uint8_t* AttachSegment(void* at, int flags = 0) {
  const int id = shmget(IPC_PRIVATE, kRange, 0600);
  void* const pages = shmat(id, at, flags);
  shmctl(id, IPC_RMID, nullptr);
  Require(pages == at);
  return static_cast<uint8_t*>(pages);
}

bool AllZero(const uint8_t* bytes, size_t size = kRange) {
  return std::all_of(bytes, bytes + size,
                     [](uint8_t byte) { return byte == 0; });
}

bool CanWatchUnmaps() {
  const auto fd = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
  if (fd >= 0) close(static_cast<int>(fd));
  return fd >= 0;
}

// Each way of losing memory, for writes of each size.
class LostMemory
    : public ConnectedTest,
      public testing::WithParamInterface<std::tuple<std::string, uint32_t>> {
 protected:
  void SetUp() override {
    if (how_ == "Freed" && !CanWatchUnmaps())
      GTEST_SKIP() << "needs userfaultfd";
    if (how_ == "Truncated") {
      file_ = memfd_create("lost", 0);
      Require(ftruncate(file_, kRange) == 0);
    }
    memory_ = how_ == "Detached" ? AttachSegment(FarAway())
                                 : MapRange(FarAway(), 0, file_);
    a_.memory.Fill(1);
  }
  void TearDown() override {
    if (memory_ != nullptr) munmap(memory_, 2 * kRange);
    close(file_);
  }

  bool replaced() const {
    return how_ == "Remapped" || how_ == "Overlaid" || how_ == "Moved" ||
           how_ == "Freed" || how_ == "Detached" || how_ == "Attached";
  }
  void Lose() {
    if (how_ == "Unmapped" || how_ == "Remapped") munmap(memory_, kRange);
    if (how_ == "Protected") mprotect(memory_, kRange, PROT_NONE);
    if (how_ == "Truncated") Require(ftruncate(file_, 0) == 0);
    if (how_ == "Moved") {
      Require(mremap(memory_, kRange, kRange, MREMAP_MAYMOVE | MREMAP_FIXED,
                     memory_ + kRange) != MAP_FAILED);
    }
    // As the C library does within `free`, past our wrapper.
    if (how_ == "Freed") syscall(SYS_munmap, memory_, kRange);
    if (how_ == "Detached") Require(shmdt(memory_) == 0);
    if (how_ == "Attached") {
      AttachSegment(memory_, SHM_REMAP);
    } else if (replaced()) {
      MapRange(memory_, how_ == "Overlaid" ? MAP_FIXED : MAP_FIXED_NOREPLACE);
    }
  }
  Owned<ibv_mr> Register(const Host& host) const {
    return Own(ibv_reg_mr(host.pd.get(), memory_, kRange, kWritable));
  }
  void AimAt(const ibv_mr& target) {
    a_.peer.rkey = target.rkey;
    a_.peer.memory = reinterpret_cast<uintptr_t>(memory_);
  }

  const std::string how_ = std::get<0>(GetParam());
  const uint32_t size_ = std::get<1>(GetParam());
  int file_ = -1;
  uint8_t* memory_ = nullptr;
};
INSTANTIATE_TEST_SUITE_P(
    , LostMemory,
    testing::Combine(testing::Values("Unmapped", "Remapped", "Overlaid",
                                     "Moved", "Freed", "Detached", "Attached",
                                     "Protected", "Truncated"),
                     testing::Values(8, 4096, kRange)),
    [](const auto& test) {
      return std::get<0>(test.param) + std::to_string(std::get<1>(test.param));
    });

TEST_P(LostMemory, AWriteToItIsAnErrorAndTouchesNothingElse) {
  const Owned<ibv_mr> target = Register(host_b_);
  AimAt(*target);
  a_.PostWrite(size_);
  ASSERT_EQ(AwaitCompletion(a_.cq).status, IBV_WC_SUCCESS);
  Lose();
  a_.PostWrite(size_);
  EXPECT_EQ(AwaitCompletion(a_.cq).status, IBV_WC_REM_ACCESS_ERR);
  EXPECT_NE(b_.error().find("unmapped"), std::string::npos) << b_.error();
  EXPECT_TRUE(!replaced() || AllZero(memory_));
}

TEST_P(LostMemory, AnImmediateForItCompletesNoReceive) {
  const Owned<ibv_mr> target = Register(host_b_);
  AimAt(*target);
  b_.PostReceive();
  Lose();
  a_.PostImmediate(size_, 7);
  EXPECT_EQ(AwaitCompletion(a_.cq).status, IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(AwaitCompletion(b_.cq).status, IBV_WC_WR_FLUSH_ERR);
}

TEST_P(LostMemory, AWriteFromItIsAnErrorAndSendsNothingElse) {
  const Owned<ibv_mr> source = Register(host_a_);
  Lose();
  if (replaced()) std::fill_n(memory_, kRange, 0x5E);
  Write write({reinterpret_cast<uintptr_t>(memory_), size_, source->lkey},
              a_.peer, 0);
  ASSERT_EQ(a_.Post(write), 0);
  EXPECT_EQ(AwaitCompletion(a_.cq).status, IBV_WC_LOC_PROT_ERR);
  EXPECT_EQ(b_.state(), IBV_QPS_RTS);
  EXPECT_TRUE(AllZero(b_.memory.data()));
}

TEST_P(LostMemory, ASendIntoItIsAnErrorAtBothEnds) {
  VerbsEnd from(host_a_), to(host_b_);
  Connect(from, to);
  const Owned<ibv_mr> target = Register(host_b_);
  ASSERT_EQ(to.Receive(0, {{reinterpret_cast<uintptr_t>(memory_), kRange,
                            target->lkey}}),
            0);
  Lose();
  from.memory.Fill(1);
  ASSERT_EQ(from.Post(from.Request(IBV_WR_SEND, size_)), 0);
  EXPECT_EQ(from.Next().status, IBV_WC_REM_OP_ERR);
  EXPECT_EQ(to.Next().status, IBV_WC_LOC_PROT_ERR);
  EXPECT_TRUE(!replaced() || AllZero(memory_));
}

TEST_P(LostMemory, MayGoInTheMiddleOfATransfer) {
  const Owned<ibv_mr> target = Register(host_b_);
  AimAt(*target);
  for (int i = 0; i < 60; ++i) a_.PostWrite(size_);
  AwaitCompletion(a_.cq);
  Lose();
  a_.PostWrite(size_);
  EXPECT_NE(AwaitCompletions(a_.cq, 60).back().status, IBV_WC_SUCCESS);
  EXPECT_TRUE(!replaced() || AllZero(memory_));
}

using Unmapping = ConnectedTest;

TEST_F(Unmapping, PartOfARegionLeavesTheRestAndANewRegionThereWorking) {
  uint8_t* const memory = MapRange(FarAway(), 0, -1, 2 * kRange);
  const auto write_to = [&](const ibv_mr& region, uint8_t* at) {
    a_.peer.rkey = region.rkey;
    a_.peer.memory = reinterpret_cast<uintptr_t>(at);
    a_.PostWrite(kRange);
    return AwaitCompletion(a_.cq).status;
  };
  const auto whole =
      Own(ibv_reg_mr(host_b_.pd.get(), memory, 2 * kRange, kWritable));
  MapRange(memory + kRange, MAP_FIXED);
  const auto fresh =
      Own(ibv_reg_mr(host_b_.pd.get(), memory + kRange, kRange, kWritable));
  EXPECT_EQ(write_to(*whole, memory), IBV_WC_SUCCESS);
  EXPECT_EQ(write_to(*fresh, memory + kRange), IBV_WC_SUCCESS);
  munmap(memory, 2 * kRange);
}

TEST_F(Unmapping, IsSeenAfterAnOverlappingRegionHasGone) {
  if (!CanWatchUnmaps()) GTEST_SKIP() << "needs userfaultfd";
  const Pages pages(kRange, FarAway());
  const auto region =
      Own(ibv_reg_mr(host_b_.pd.get(), pages.data(), kRange, kWritable));
  Own(ibv_reg_mr(host_b_.pd.get(), pages.data(), 8192, kWritable));
  syscall(SYS_munmap, pages.data(), 4096);
  MapRange(pages.data(), MAP_FIXED_NOREPLACE, -1, 4096);
  a_.memory.Fill(1);
  a_.peer.rkey = region->rkey;
  a_.peer.memory = pages.address();
  a_.PostWrite(8);
  EXPECT_EQ(AwaitCompletion(a_.cq).status, IBV_WC_REM_ACCESS_ERR);
  EXPECT_TRUE(AllZero(pages.data()));
}

TEST_F(Unmapping, SparesARegionThatIsRegisteredThereAtOnce) {
  const Pages pages(kRange, FarAway());
  a_.peer.memory = pages.address();
  Owned<ibv_mr> region;
  for (int i = 0; i < 2000; ++i) {
    MapRange(pages.data(), MAP_FIXED);
    region = Own(ibv_reg_mr(host_b_.pd.get(), pages.data(), kRange, kWritable));
    a_.peer.rkey = region->rkey;
    a_.PostWrite(8);
    ASSERT_EQ(AwaitCompletion(a_.cq).status, IBV_WC_SUCCESS);
  }
}

TEST_F(Unmapping, WatchingPartOfAMappingDoesNotKeepItFromGrowing) {
  for (const bool deregistered : {false, true}) {
    uint8_t* const memory = MapRange(FarAway());
    auto part =
        Own(ibv_reg_mr(host_b_.pd.get(), memory + 8192, 8192, kWritable));
    std::fill_n(memory, kRange, 7);
    if (deregistered) part.reset();
    // `realloc` does not come through our wrapper.
    void* const grown = deregistered
                            ? reinterpret_cast<void*>(syscall(
                                  SYS_mremap, memory, kRange, 2 * kRange, 0))
                            : mremap(memory, kRange, 2 * kRange, 0);
    ASSERT_EQ(grown, memory) << deregistered;
    munmap(grown, 2 * kRange);
  }
}

TEST_F(Unmapping, AMovedMappingTakesNoRegionOfAnotherThreadWithIt) {
  const std::jthread mover([](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      void* const moved =
          mremap(MapRange(), kRange, 64 * kRange, MREMAP_MAYMOVE);
      munmap(moved, 64 * kRange);
    }
  });
  for (int i = 0; i < 1000; ++i) {
    const Pages pages(kRange);
    const auto region =
        Own(ibv_reg_mr(host_b_.pd.get(), pages.data(), kRange, kWritable));
    a_.peer.rkey = region->rkey;
    a_.peer.memory = pages.address();
    a_.PostWrite(8);
    ASSERT_EQ(AwaitCompletion(a_.cq).status, IBV_WC_SUCCESS);
  }
}

TEST_F(Unmapping, MayBeDoneInASignalsHandler) {
  Child child([](const Child&) {
    const Host host;
    const Endpoint end(host);
    std::signal(SIGALRM, [](int) { munmap(FarAway(), kRange); });
    ualarm(50, 50);
    for (int i = 0; i < 100000; ++i) munmap(FarAway(), kRange);
    ualarm(0, 0);
  });
  EXPECT_TRUE(child.Succeeds());
}

size_t CountMappings() {
  std::ifstream maps("/proc/self/maps");
  return std::count(std::istreambuf_iterator<char>(maps), {}, '\n');
}

TEST_F(Unmapping, ScatteredRegionsDoNotUseUpTheMappingsOfTheProcess) {
  constexpr size_t kRegions = 40000, kStride = 8192;
  const Pages pages(kRegions * kStride);
  const size_t before = CountMappings();
  std::vector<Owned<ibv_mr>> regions;
  for (size_t i = 0; i < kRegions; ++i) {
    regions.push_back(Own(ibv_reg_mr(
        host_a_.pd.get(), pages.data() + i * kStride, 64, kWritable)));
  }
  EXPECT_LT(CountMappings(), before + 5000);
  regions.clear();
  EXPECT_LT(CountMappings(), before + 200);
}

// Until the process ends, the call fails with `error`.
void Forbid(uint32_t call, int error, std::optional<uint32_t> request = {}) {
  std::vector<sock_filter> code = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[1])),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, request.value_or(0), 0,
               request.has_value()),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)};
  const sock_fprog program{static_cast<uint16_t>(code.size()), code.data()};
  Require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

using LesserKernel = ApiTest;

TEST_F(LesserKernel, WithoutUserfaultfdARemappedTargetIsStillAnError) {
  Child child([](const Child&) {
    Forbid(SYS_userfaultfd, EPERM);
    const Host host_a("mrc0"), host_b("mrc1");
    Endpoint a(host_a), b(host_b);
    Connect(a, b);
    const Pages pages(kRange, FarAway());
    const auto region =
        Own(ibv_reg_mr(host_b.pd.get(), pages.data(), kRange, kWritable));
    a.peer.rkey = region->rkey;
    a.peer.memory = pages.address();
    uint8_t* const page = pages.data() + 4096;
    munmap(page, 4096);
    MapRange(page, MAP_FIXED_NOREPLACE, -1, 4096);
    a.memory.Fill(1);
    a.PostWrite(kRange);
    EXPECT_EQ(AwaitCompletion(a.cq).status, IBV_WC_REM_ACCESS_ERR);
    EXPECT_TRUE(AllZero(page, 4096));
  });
  EXPECT_TRUE(child.Succeeds());
}

TEST_F(LesserKernel, WithoutQueriesOfMappingsRegistrationChecksTheSame) {
  Child child([](const Child&) {
    constexpr uint32_t kProcmapQuery = 0xC0686611;
    Forbid(SYS_ioctl, ENOTTY, kProcmapQuery);
    const Host host;
    for (const size_t size : {kRange, 100 * kRange}) {
      const Pages pages(size, FarAway());
      const auto register_all = [&](int access) {
        return ibv_reg_mr(host.pd.get(), pages.data(), size, access);
      };
      Own(register_all(kWritable));
      mprotect(pages.data() + size / 2, 4096, PROT_READ);
      EXPECT_NULL(register_all(kWritable), EFAULT, "read-only");
      Own(register_all(0));
      munmap(pages.data() + size / 2, 4096);
      EXPECT_NULL(register_all(0), EFAULT, "not mapped");
    }
  });
  EXPECT_TRUE(child.Succeeds());
}

using ProgramsFaults = ApiTest;

sigjmp_buf way_out;
struct sigaction handler_before;
int faults_passed_on = 0;

// Like a runtime's handler, which was installed after ours and passes on.
void PassOnFault(int signal, siginfo_t* info, void* context) {
  ++faults_passed_on;
  handler_before.sa_sigaction(signal, info, context);
}

TEST_F(ProgramsFaults, ReachEachOfItsHandlersOnceAndOursReachNone) {
  Child child([](const Child&) {
    std::signal(SIGSEGV, [](int) { siglongjmp(way_out, 1); });
    const Host host_a("mrc0"), host_b("mrc1");
    Endpoint a(host_a);
    struct sigaction later {};
    later.sa_sigaction = PassOnFault;
    later.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &later, &handler_before);
    Endpoint b(host_b);
    Connect(a, b);
    b.memory.Revoke();
    if (sigsetjmp(way_out, 1) == 0) {
      *static_cast<volatile uint8_t*>(b.memory.data()) = 1;
      ADD_FAILURE() << "the store did not fault";
    }
    a.PostWrite(kRange);
    EXPECT_EQ(AwaitCompletion(a.cq).status, IBV_WC_REM_ACCESS_ERR);
    EXPECT_EQ(faults_passed_on, 1);
  });
  EXPECT_TRUE(child.Succeeds());
}

TEST_F(ProgramsFaults, LateHandlersAndBlockedSignalsDoNotMakeOursFatal) {
  Child child([](const Child&) {
    const Host host_a("mrc0"), host_b("mrc1");
    Endpoint a(host_a), b(host_b);
    Connect(a, b);
    // More often than we have places for different handlers.
    for (int i = 0; i < 40; ++i) {
      std::signal(SIGSEGV, [](int) { _exit(1); });
      usleep(2000);
      a.PostWrite(8);
      AwaitCompletion(a.cq);
    }
    std::signal(SIGSEGV, std::signal(SIGSEGV, SIG_DFL));
    a.memory.Revoke();
    std::thread([&] {
      sigset_t all;
      sigfillset(&all);
      pthread_sigmask(SIG_BLOCK, &all, nullptr);
      a.PostWrite(kRange);
      EXPECT_EQ(AwaitCompletion(a.cq).status, IBV_WC_LOC_PROT_ERR);
    }).join();
  });
  EXPECT_TRUE(child.Succeeds());
}

TEST_F(ProgramsFaults, StillEndAProgramThatHasNoHandler) {
  const auto crash = [](bool sent) {
    prctl(PR_SET_DUMPABLE, 0);
    std::signal(SIGSEGV, SIG_DFL);
    const Host host;
    const Endpoint end(host);
    end.memory.Revoke();
    if (sent) {
      raise(SIGSEGV);
    } else {
      *static_cast<volatile uint8_t*>(end.memory.data()) = 1;
    }
  };
  EXPECT_EXIT(crash(false), testing::KilledBySignal(SIGSEGV), "");
  EXPECT_EXIT(crash(true), testing::KilledBySignal(SIGSEGV), "");
}

}  // namespace
}  // namespace mrc::test
