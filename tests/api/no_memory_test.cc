// A process that has run out of memory.

#include <sys/resource.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <deque>
#include <utility>

#include "api/rig.h"
#include "verbs/verbs_end.h"

namespace mrc::test {
namespace {

// While it lasts, malloc fails in every thread.
class Famine {
 public:
  Famine() {
    getrlimit(RLIMIT_DATA, &before_);
    const rlimit none{1, before_.rlim_max};
    setrlimit(RLIMIT_DATA, &none);
    for (size_t size = 1 << 20; size >= sizeof(void*);
         size -= size > 1024 ? size / 2 : 8) {
      while (void* block = std::malloc(size)) {
        *static_cast<void**>(block) = std::exchange(hoard_, block);
      }
    }
  }
  Famine(const Famine&) = delete;
  ~Famine() {
    setrlimit(RLIMIT_DATA, &before_);
    while (hoard_ != nullptr)
      std::free(std::exchange(hoard_, *static_cast<void**>(hoard_)));
  }

 private:
  rlimit before_{};
  void* hoard_ = nullptr;
};

class NoMemory : public ApiTest {
 protected:
  void SetUp() override {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    GTEST_SKIP() << "a sanitizer ends a process that has no memory";
#endif
    // The library's threads must share the arena that Famine empties, and
    // earlier tests have left others.
    GTEST_FLAG_SET(death_test_style, "threadsafe");
    Set("MALLOC_ARENA_MAX", "1");
    Set("MRC_LOG", "error");
    Set("MRC_FAULTS", "plane2:delay=1ms,plane5:blackhole,all:loss=1%");
  }
  void TearDown() override { unsetenv("MALLOC_ARENA_MAX"); }

  static void Exit() { std::_Exit(HasFailure() ? 1 : 0); }
};

// Returns after `seconds` at most. Allocates nothing.
int Reap(const VerbsEnd& end, std::span<ibv_wc> out, int seconds) {
  size_t count = 0;
  for (int i = 0; i < seconds * 1000 && count < out.size(); ++i, usleep(1000)) {
    count += std::max(
        0, ibv_poll_cq(end.cq.get(), static_cast<int>(out.size() - count),
                       &out[count]));
  }
  return static_cast<int>(count);
}

void TransferInAFamine(ibv_wr_opcode opcode, bool warm) {
  constexpr int kRequests = 8;
  const Host host_a("mrc0"), host_b("mrc1");
  VerbsEnd from(host_a), to(host_b);
  Connect(from, to);
  if (warm) {
    Require(from.Post(from.Request(IBV_WR_RDMA_WRITE, 64)) == 0);
    from.Next();
  }
  from.memory.Fill(1);
  for (int i = 0; i < kRequests; ++i)
    Require(to.Receive(i, {to.Slice(to.memory.size())}) == 0);
  std::array<ibv_wc, kRequests> done{};
  int posted = 0;
  {
    const Famine famine;
    const Work work = from.Request(opcode, from.memory.size());
    while (posted < kRequests && from.Post(work) == 0) ++posted;
    usleep(300'000);
  }
  // Each ends, and none succeeds without its bytes.
  ASSERT_EQ(Reap(from, std::span(done).first(posted), 20), posted);
  if (posted != 0 && done[0].status == IBV_WC_SUCCESS) {
    EXPECT_TRUE(to.memory.Holds(1, to.memory.size()));
  }
  VerbsEnd next_from(host_a), next_to(host_b);
  Connect(next_from, next_to);
  ASSERT_EQ(next_from.Post(next_from.Request(IBV_WR_RDMA_WRITE, 1 << 20)), 0);
  EXPECT_EQ(next_from.Next().status, IBV_WC_SUCCESS);
}

TEST_F(NoMemory, EndsNoProcessAndLosesNoCompletion) {
  for (const ibv_wr_opcode opcode :
       {IBV_WR_RDMA_WRITE, IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WR_SEND}) {
    for (const bool warm : {false, true}) {
      EXPECT_EXIT((TransferInAFamine(opcode, warm), Exit()),
                  testing::ExitedWithCode(0), "")
          << opcode << " " << warm;
    }
  }
}

void WriteLargerInAFamine() {
  unsetenv("MRC_FAULTS");
  const Host host_a("mrc0"), host_b("mrc1");
  VerbsEnd from(host_a), to(host_b);
  Connect(from, to);
  // A path needs memory when it is first used.
  for (int i = 0; i < 4000; ++i) {
    Require(from.Post(from.Request(IBV_WR_RDMA_WRITE, 64)) == 0);
    from.Next();
  }
  std::array<ibv_wc, 1> done{};
  int reaped = 0;
  {
    const Famine famine;
    if (from.Post(from.Request(IBV_WR_RDMA_WRITE, 4096)) == 0) {
      reaped = Reap(from, done, 10);
    }
  }
  ASSERT_EQ(reaped, 1);
  EXPECT_EQ(done[0].status, IBV_WC_SUCCESS);
}

TEST_F(NoMemory, IsNotNeededForTheFirstFullPacket) {
  EXPECT_EXIT((WriteLargerInAFamine(), Exit()), testing::ExitedWithCode(0), "");
}

void CreateAndDestroyInAFamine() {
  const Host host_a("mrc0"), host_b("mrc1");
  std::deque<VerbsEnd> ends;
  Connect(ends.emplace_back(host_a), ends.emplace_back(host_b));
  Require(ends[0].Post(ends[0].Request(IBV_WR_RDMA_WRITE, 1 << 20)) == 0);
  const Pages pages(4096);
  ibv_mr* region = nullptr;
  int error = 0;
  {
    const Famine famine;
    region = ibv_reg_mr(host_a.pd.get(), pages.data(), pages.size(), 0);
    error = errno;
    ends[0].MoveTo(IBV_QPS_ERR);
    ends[1].MoveTo(IBV_QPS_RESET);
    ends.clear();
  }
  EXPECT_EQ(region, nullptr);
  EXPECT_EQ(error, ENOMEM);
}

TEST_F(NoMemory, RefusesNewObjectsAndStillDestroysOldOnes) {
  EXPECT_EXIT((CreateAndDestroyInAFamine(), Exit()), testing::ExitedWithCode(0),
              "");
}

}  // namespace
}  // namespace mrc::test
