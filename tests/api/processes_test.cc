// Peers in other processes, fork, and exit.

#include <arpa/inet.h>
#include <unistd.h>

#include <array>
#include <cstring>
#include <deque>

#include "api/rig.h"

namespace mrc::test {
namespace {

using ProcessesTest = ApiTest;

std::string Text(const ibv_gid& gid) {
  std::array<char, INET6_ADDRSTRLEN> text{};
  return inet_ntop(AF_INET6, gid.raw, text.data(), text.size());
}

// Connects, then makes no call until told to check its buffer.
void BePassiveTarget(const Child& parent) {
  const Host host;
  Endpoint end(host);
  end.Connect(parent.Exchange(end.address()));
  parent.Exchange();
  parent.Exchange();
  // The call also gives ThreadSanitizer an order, as it cannot follow one
  // through another process.
  EXPECT_EQ(end.state(), IBV_QPS_RTS);
  EXPECT_TRUE(end.memory.Holds(1, Endpoint::kSize));
}

void ConnectTo(const Child& target, Endpoint& end,
               const Change& rts = Change::To(IBV_QPS_RTS)) {
  end.Connect(target.Exchange(end.address()), rts);
  target.Exchange();
  end.memory.Fill(1);
}

TEST_F(ProcessesTest, AReceiverThatMakesNoCallGetsEverything) {
  Child target(BePassiveTarget);
  Set("MRC_FAULTS", "all:loss=1%");
  const Host host;
  Endpoint end(host);
  ConnectTo(target, end);
  // The pause lets the target's background thread go to sleep.
  for (const int pause_us : {0, 300'000}) {
    usleep(pause_us);
    for (int i = 0; i < 16; ++i) end.PostWrite(Endpoint::kSize);
    for (const ibv_wc& wc : AwaitCompletions(end.cq, 16)) {
      ASSERT_EQ(wc.status, IBV_WC_SUCCESS);
    }
  }
  target.Exchange();
  EXPECT_TRUE(target.Succeeds());
}

TEST_F(ProcessesTest, AWindowShrinksWithItsRingWhenPeersAreMany) {
  Child target(BePassiveTarget);
  const Host host;
  Endpoint end(host);
  ConnectTo(target, end);
  std::deque<Endpoint> others;
  for (int number = 2; number < 256; ++number) {
    Address absent = end.peer;
    absent.gid.raw[15] = static_cast<uint8_t>(number);
    others.emplace_back(host, end.cq, 4096).Connect(absent);
  }
  target.Stop();
  end.PostWrite(Endpoint::kSize);
  Await([&] { return host.Counter("retransmits") > 0; });
  // What a ring of 16 KiB holds.
  const uint64_t sent = host.Counter("packets_sent");
  EXPECT_LE(sent, host.Counter("retransmits") + 3);
  target.Continue();
  EXPECT_EQ(AwaitCompletion(end.cq).status, IBV_WC_SUCCESS);
  target.Exchange();
  EXPECT_TRUE(target.Succeeds());
}

TEST_F(ProcessesTest, ASenderThatMakesNoCallDeliversEverything) {
  Child sender([](const Child& parent) {
    Set("MRC_FAULTS", "all:loss=1%");
    const Host host;
    Endpoint end(host);
    ConnectTo(parent, end);
    for (int i = 0; i < 8; ++i) end.PostImmediate(Endpoint::kSize, i);
    parent.Exchange();
  });
  const Host host;
  Endpoint end(host);
  end.Connect(sender.Exchange(end.address()));
  for (int i = 0; i < 8; ++i) end.PostReceive();
  sender.Exchange();
  EXPECT_EQ(ntohl(AwaitCompletions(end.cq, 8)[7].imm_data), 7U);
  EXPECT_TRUE(end.memory.Holds(1, Endpoint::kSize));
  sender.Exchange();
  EXPECT_TRUE(sender.Succeeds());
}

TEST_F(ProcessesTest, AKilledPeerFailsItsQpAndNoOther) {
  Child doomed(BePassiveTarget);
  Child healthy(BePassiveTarget);
  const Host host;
  Endpoint to_doomed(host);
  Endpoint to_healthy(host);
  ConnectTo(doomed, to_doomed, Change::ToRts(17));
  ConnectTo(healthy, to_healthy);
  to_doomed.PostWrite(Endpoint::kSize);
  ASSERT_EQ(AwaitCompletion(to_doomed.cq).status, IBV_WC_SUCCESS);

  doomed.Kill();
  for (int id = 0; id < 8; ++id) to_doomed.PostWrite(Endpoint::kSize, id);
  Await([&] {
    to_healthy.PostWrite(Endpoint::kSize);
    EXPECT_EQ(AwaitCompletion(to_healthy.cq).status, IBV_WC_SUCCESS);
    return to_doomed.state() == IBV_QPS_ERR;
  });
  for (const ibv_wc& wc : AwaitCompletions(to_doomed.cq, 8)) {
    EXPECT_EQ(wc.status,
              wc.wr_id == 0 ? IBV_WC_RETRY_EXC_ERR : IBV_WC_WR_FLUSH_ERR);
  }
  EXPECT_NE(to_doomed.error().find(Text(to_doomed.peer.gid)), std::string::npos)
      << to_doomed.error();
  EXPECT_EQ(to_healthy.state(), IBV_QPS_RTS);
  healthy.Exchange();
  EXPECT_TRUE(healthy.Succeeds());
}

constexpr int kManyQps = 256;
constexpr uint32_t kStreamedSize = 64 << 10;

std::deque<Endpoint> ConnectMany(const Child& peer, const Host& host,
                                 mrc_cq* cq) {
  std::deque<Endpoint> ends;
  for (int i = 0; i < kManyQps; ++i) {
    Endpoint& end = ends.emplace_back(host, cq, kStreamedSize);
    end.Connect(peer.Exchange(end.address()), Change::ToRts(16));  // 537 ms.
  }
  peer.Exchange();
  return ends;
}

// Keeps a write in flight on each QP, until the parent writes to the first.
void StreamUntilTold(const Child& parent) {
  const Host host;
  const Owned<mrc_cq> cq = host.NewCq();
  const std::deque<Endpoint> ends = ConnectMany(parent, host, cq.get());
  ends[0].PostReceive();
  for (int i = 0; i < kManyQps; ++i) ends[i].PostWrite(kStreamedSize, i);
  parent.Exchange();
  bool told = false;
  for (int in_flight = kManyQps; in_flight > 0;) {
    const ibv_wc wc = AwaitCompletion(cq.get());
    ASSERT_EQ(wc.status, IBV_WC_SUCCESS) << ends[wc.wr_id].error();
    if (wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
      told = true;
    } else if (told) {
      --in_flight;
    } else {
      ends[wc.wr_id].PostWrite(kStreamedSize, wc.wr_id);
    }
  }
}

TEST_F(ProcessesTest, ASenderStoppedForLongerThanItsRetriesLosesNoQp) {
  Child sender(StreamUntilTold);
  const Host host;
  const Owned<mrc_cq> cq = host.NewCq();
  const std::deque<Endpoint> ends = ConnectMany(sender, host, cq.get());
  sender.Exchange();
  usleep(100'000);
  sender.Stop();
  usleep(1'000'000);
  sender.Continue();
  ends[0].PostImmediate(0, 0);
  EXPECT_TRUE(sender.Succeeds());
}

TEST_F(ProcessesTest, AnotherFabricsGidIsRefusedWithTheRemedy) {
  const Host here("mrc0");
  Set("MRC_RUNTIME_DIR", folder_ + "/elsewhere");
  const Host elsewhere("mrc1");
  const Endpoint a(here);
  const Endpoint b(elsewhere);
  ASSERT_EQ(Change::To(IBV_QPS_INIT).ApplyTo(a.qp.get()), 0);
  EXPECT_ERRNO(Change::ToRtr(b.address()).ApplyTo(a.qp.get()), EHOSTUNREACH,
               "MRC_DEVICE");
  EXPECT_EQ(a.state(), IBV_QPS_INIT);
}

TEST_F(ProcessesTest, ExitingWithEverythingOpenIsCleanAndFreesTheHost) {
  Set("MRC_HOST", "3");
  Child child([](const Child& /*parent*/) {
    const Host host;
    Endpoint a(host);
    Endpoint b(host);
    Connect(a, b);
    for (int i = 0; i < 64; ++i) a.PostWrite(Endpoint::kSize);
    std::exit(0);
  });
  EXPECT_TRUE(child.Succeeds());
  EXPECT_NO_THROW(Host());
}

using ForkTest = ConnectedTest;

TEST_F(ForkTest, AChildCanCleanUpButNotUseWhatItInherits) {
  Child child([&](const Child& /*parent*/) {
    Write write = a_.NewWrite(1);
    ibv_wc wc{};
    EXPECT_ERRNO(a_.Post(write), EPERM, "parent process");
    EXPECT_MINUS_ONE(mrc_poll_cq(a_.cq, 1, &wc), EPERM, "parent process");
    EXPECT_NULL(ibv_alloc_pd(host_a_.verbs.get()), EPERM, "after fork");
    a_.qp.reset();
    a_.own_cq.reset();
    a_.mr.reset();
    host_a_.pd.reset();
    host_a_.context.reset();
    host_a_.verbs.reset();
  });
  EXPECT_TRUE(child.Succeeds());
  a_.PostWrite(Endpoint::kSize);
  EXPECT_EQ(AwaitCompletion(a_.cq).status, IBV_WC_SUCCESS);
}

TEST_F(ForkTest, AChildForkedDuringTrafficOpensTheDeviceAsANewHost) {
#if defined(__SANITIZE_ADDRESS__)
  GTEST_SKIP() << "ASan's malloc stays locked in a child if a thread was in it";
#endif
  for (int i = 0; i < 32; ++i) a_.PostWrite(Endpoint::kSize);
  Child target(BePassiveTarget);
  Endpoint end(host_a_);
  ConnectTo(target, end);
  EXPECT_NE(Text(end.peer.gid), Text(host_a_.gid));
  end.PostWrite(Endpoint::kSize);
  EXPECT_EQ(AwaitCompletion(end.cq).status, IBV_WC_SUCCESS);
  target.Exchange();
  EXPECT_TRUE(target.Succeeds());
  EXPECT_EQ(AwaitCompletions(a_.cq, 32)[31].status, IBV_WC_SUCCESS);
}

}  // namespace
}  // namespace mrc::test
