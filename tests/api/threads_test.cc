// What programs do to the library from several threads, during traffic.

#include <arpa/inet.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <set>
#include <thread>

#include "api/rig.h"

namespace mrc::test {
namespace {

using ThreadsTest = ApiTest;

TEST_F(ThreadsTest, AWatchdogEndsAQpWhileAnotherThreadPollsAndAllPathsAreDead) {
  // A sanitizer starts a thread of its own along with a program's first.
  std::thread([] {}).join();
  const int threads = CountEntries("/proc/self/task");
  const int descriptors = CountEntries("/proc/self/fd");
  Set("MRC_FAULTS", "all:blackhole");
  for (int round = 0; round < 5; ++round) {
    constexpr size_t kEach = 50;
    const Host host("mrc0");
    const Host peer_host("mrc1");
    Endpoint end(host);
    Endpoint peer(peer_host);
    Connect(end, peer);
    for (size_t i = 0; i < kEach; ++i) {
      end.PostWrite(65536, i);
      end.PostReceive(kEach + i);
    }

    std::multiset<uint64_t> flushed;
    std::atomic<size_t> count = 0;
    std::jthread poller([&](const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        ibv_wc wc{};
        if (mrc_poll_cq(end.cq, 1, &wc) != 1) continue;
        EXPECT_EQ(wc.status, IBV_WC_WR_FLUSH_ERR);
        flushed.insert(wc.wr_id);
        ++count;
      }
    });
    usleep(round * 5000);
    ASSERT_EQ(Change::To(IBV_QPS_ERR).ApplyTo(end.qp.get()), 0);
    Await([&] { return count >= 2 * kEach; });
    end.qp.reset();
    poller = {};
    for (size_t id = 0; id < 2 * kEach; ++id) EXPECT_EQ(flushed.count(id), 1U);
  }
  // A joined thread stays listed for a moment.
  Await([&] { return CountEntries("/proc/self/task") <= threads; });
  EXPECT_EQ(CountEntries("/proc/self/fd"), descriptors);
}

class DeregisterTest : public ConnectedTest {
 protected:
  // Keeps writing while another thread takes away the buffer of `victim`.
  // Returns the status of the first request to fail.
  ibv_wc_status WriteUntilItFails(Endpoint& victim) {
    Write write = a_.NewWrite(Endpoint::kSize);
    for (int i = 0; i < 16; ++i) Require(a_.Post(write) == 0);
    Require(AwaitCompletion(a_.cq).status == IBV_WC_SUCCESS);
    const std::jthread remover([&] {
      victim.mr.reset();
      victim.memory.Revoke();
    });
    ibv_wc_status status = IBV_WC_SUCCESS;
    Await([&] {
      Require(a_.Post(write) == 0);
      status = AwaitCompletion(a_.cq).status;
      return status != IBV_WC_SUCCESS;
    });
    return status;
  }
};

TEST_F(DeregisterTest, ASourceCanBeUnmappedDuringTraffic) {
  EXPECT_EQ(WriteUntilItFails(a_), IBV_WC_LOC_PROT_ERR);
}

TEST_F(DeregisterTest, ATargetCanBeUnmappedDuringTraffic) {
  EXPECT_EQ(WriteUntilItFails(b_), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(DeregisterTest, AnOldKeyDoesNotReachANewRegion) {
  for (int i = 0; i < 100; ++i) {
    b_.mr.reset();
    b_.mr = Own(ibv_reg_mr(host_b_.pd.get(), b_.memory.data(), 8, kWritable));
    ASSERT_NE(b_.mr->rkey, a_.peer.rkey);
  }
  a_.memory.data()[0] = 1;
  a_.PostWrite(1);
  EXPECT_EQ(AwaitCompletion(a_.cq).status, IBV_WC_REM_ACCESS_ERR);
  EXPECT_EQ(b_.memory.data()[0], 0);
}

TEST_F(ThreadsTest, ASourceCanBeUnmappedRightAfterItsError) {
  Set("MRC_FAULTS", "all:loss=30%,all:delay=1ms");
  const Host host_a("mrc0");
  const Host host_b("mrc1");
  Endpoint a(host_a);
  const Endpoint silent(host_b);
  a.Connect(silent.address(), Change::ToRts(10));
  a.PostWrite(Endpoint::kSize);
  EXPECT_EQ(AwaitCompletion(a.cq).status, IBV_WC_RETRY_EXC_ERR);
  a.memory.Revoke();
  const uint64_t sent = host_a.Counter("packets_sent");
  usleep(50'000);
  EXPECT_EQ(host_a.Counter("packets_sent"), sent);
}

TEST_F(ThreadsTest, TwoEnginesShareOneCq) {
  constexpr size_t kQps = 4;
  constexpr uint32_t kMessages = 60;
  constexpr uint32_t kBytes = 50'000;
  Configure("engines = 2");
  const Host host_a("mrc0");
  const Host host_b("mrc1");
  const auto send_cq = host_a.NewCq();
  const auto receive_cq = host_b.NewCq();
  std::deque<Endpoint> senders;
  std::deque<Endpoint> receivers;
  std::set<uint32_t> blocks;
  for (size_t i = 0; i < kQps; ++i) {
    Connect(senders.emplace_back(host_a, send_cq.get(), kBytes),
            receivers.emplace_back(host_b, receive_cq.get(), kBytes));
    senders[i].memory.Fill(static_cast<int>(i));
    for (uint32_t id = 0; id < kMessages; ++id) receivers[i].PostReceive(id);
    blocks.insert(senders[i].address().qpn >> 16);
  }
  ASSERT_EQ(blocks.size(), 2U) << "each engine numbers QPs in its own block";

  std::array<std::jthread, kQps> posters;
  for (size_t i = 0; i < kQps; ++i) {
    posters[i] = std::jthread([&sender = senders[i]] {
      for (uint32_t id = 0; id < kMessages; ++id) {
        sender.PostImmediate(kBytes, id);
      }
    });
  }
  for (mrc_cq* cq : {receive_cq.get(), send_cq.get()}) {
    std::map<uint32_t, uint64_t> next_id;
    for (const ibv_wc& wc : AwaitCompletions(cq, kQps * kMessages)) {
      ASSERT_EQ(wc.status, IBV_WC_SUCCESS);
      ASSERT_EQ(wc.wr_id, next_id[wc.qp_num]++);
    }
  }
  for (size_t i = 0; i < kQps; ++i) {
    EXPECT_TRUE(receivers[i].memory.Holds(static_cast<int>(i), kBytes));
  }
}

TEST_F(ThreadsTest, ThreadsCanShareAQpAndItsCq) {
  constexpr int kThreads = 4;
  constexpr int kEach = 500;
  const Host host_a("mrc0");
  const Host host_b("mrc1");
  Endpoint a(host_a);
  Endpoint b(host_b);
  Connect(a, b);
  std::vector<std::atomic<int>> completions(size_t{kThreads} * kEach);
  std::array<std::jthread, kThreads> threads;
  for (int t = 0; t < kThreads; ++t) {
    threads[t] = std::jthread([&, t] {
      for (int i = 0; i < kEach; ++i) {
        a.PostWrite(100, t * kEach + i);
        const ibv_wc wc = AwaitCompletion(a.cq);
        EXPECT_EQ(wc.status, IBV_WC_SUCCESS);
        ++completions.at(wc.wr_id);
      }
    });
  }
  threads = {};
  for (const std::atomic<int>& count : completions) ASSERT_EQ(count, 1);
}

}  // namespace
}  // namespace mrc::test
