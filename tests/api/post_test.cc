// Work requests, their completions, and the counters that they leave.

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <deque>

#include "api/rig.h"

namespace mrc::test {
namespace {

class PostTest : public ConnectedTest {
 protected:
  // Requests of one byte, with ids from 0, linked in order.
  std::deque<Write> Chain(size_t count) const {
    std::deque<Write> chain;
    for (size_t i = 0; i < count; ++i) {
      chain.emplace_back(a_.NewWrite(1).sge, a_.peer, i);
      if (i > 0) chain[i - 1].next = &chain[i];
    }
    return chain;
  }
};

TEST_F(PostTest, AWriteWithImmediateCompletesAtBothEnds) {
  a_.memory.Fill(1);
  b_.PostReceive(7);
  a_.PostImmediate(100'001, 0x01020304);

  const ibv_wc received = AwaitCompletion(b_.cq);
  EXPECT_TRUE(b_.memory.Holds(1, 100'001));
  EXPECT_EQ(b_.memory.data()[100'001], 0);
  EXPECT_EQ(received.status, IBV_WC_SUCCESS);
  EXPECT_EQ(received.wr_id, 7U);
  EXPECT_EQ(received.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
  EXPECT_EQ(received.wc_flags, IBV_WC_WITH_IMM);
  EXPECT_EQ(ntohl(received.imm_data), 0x01020304U);
  EXPECT_EQ(received.byte_len, 100'001U);
  EXPECT_EQ(received.qp_num, b_.address().qpn);

  const ibv_wc sent = AwaitCompletion(a_.cq);
  EXPECT_EQ(sent.status, IBV_WC_SUCCESS);
  EXPECT_EQ(sent.wr_id, 0x01020304U);
  EXPECT_EQ(sent.opcode, IBV_WC_RDMA_WRITE);
  EXPECT_EQ(sent.qp_num, a_.address().qpn);
}

TEST_F(PostTest, AFullQueueIsLoggedOnceAndOtherRepeatsAreLimited) {
  Set("MRC_LOG", "error");
  for (int i = 0; i < 64; ++i) b_.PostReceive();
  ibv_recv_wr receive{};
  ibv_recv_wr* bad = nullptr;
  Write wrong = a_.NewWrite(1);
  const auto lines_of = [](const std::function<void(int)>& call) {
    testing::internal::CaptureStderr();
    for (int i = 0; i < 2000; ++i) call(i);
    return std::ranges::count(testing::internal::GetCapturedStderr(), '\n');
  };
  EXPECT_LE(lines_of([&](int) { mrc_post_recv(b_.qp.get(), &receive, &bad); }),
            1);
  EXPECT_MINUS_ONE(mrc_post_recv(b_.qp.get(), &receive, &bad), ENOMEM,
                   "mrc_post_recv: the work queue is full");
  const auto lines = lines_of([&](int i) {
    wrong.num_sge = 100 + i % 3;
    a_.Post(wrong);
  });
  EXPECT_GT(lines, 0);
  EXPECT_LT(lines, 64);
  Set("MRC_LOG", "");
}

TEST_F(PostTest, PostsInARowArriveThoughTheProgramCallsNoMore) {
  for (uint8_t round = 1; round <= 20; ++round) {
    for (uint32_t size = 1; size <= 9; ++size) a_.PostWrite(size);
    Await([&] { return host_b_.Counter("packets_received") == 9U * round; });
    AwaitCompletions(a_.cq, 9);
  }
}

TEST_F(PostTest, AnEmptyImmediateNeedsNoListKeyOrAddress) {
  b_.PostReceive();
  ibv_send_wr wr{};
  wr.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  wr.imm_data = 9;
  ASSERT_EQ(a_.Post(wr), 0);
  const ibv_wc received = AwaitCompletion(b_.cq);
  EXPECT_EQ(received.status, IBV_WC_SUCCESS);
  EXPECT_EQ(received.imm_data, 9U);
  EXPECT_EQ(received.byte_len, 0U);
}

TEST_F(PostTest, GathersInlineDataDuringThePost) {
  std::array<char, 7> text{"abcdef"};
  const auto at = reinterpret_cast<uintptr_t>(text.data());
  std::array<ibv_sge, 2> parts{{{at + 3, 3, 0}, {at, 3, 0}}};
  Write write = a_.NewWrite(0);
  write.sg_list = parts.data();
  write.num_sge = 2;
  write.send_flags |= IBV_SEND_INLINE;
  ASSERT_EQ(a_.Post(write), 0);
  text.fill('x');
  ASSERT_EQ(AwaitCompletion(a_.cq).status, IBV_WC_SUCCESS);
  EXPECT_STREQ(reinterpret_cast<char*>(b_.memory.data()), "defabc");
}

TEST_F(PostTest, OnlySignalledRequestsComplete) {
  std::deque<Write> chain = Chain(3);
  chain[0].send_flags = chain[1].send_flags = 0;
  ASSERT_EQ(a_.Post(chain[0]), 0);
  EXPECT_EQ(AwaitCompletion(a_.cq).wr_id, 2U);
}

TEST_F(PostTest, AQpCanSignalEveryRequest) {
  Endpoint all(host_a_);
  mrc_qp_init_attr attr = host_a_.QpInitAttr(all.cq);
  attr.sq_sig_all = 1;
  all.qp = Own(mrc_create_qp(host_a_.context.get(), &attr));
  Endpoint target(host_b_);
  Connect(all, target);
  Write write = all.NewWrite(1, 5);
  write.send_flags = 0;
  ASSERT_EQ(all.Post(write), 0);
  EXPECT_EQ(AwaitCompletion(all.cq).wr_id, 5U);
}

TEST_F(PostTest, AListIsTakenUpToItsFirstBadRequest) {
  std::deque<Write> chain = Chain(50);
  chain[37].opcode = IBV_WR_SEND;
  ibv_send_wr* bad = nullptr;
  EXPECT_ERRNO(mrc_post_send(a_.qp.get(), &chain[0], &bad), EINVAL,
               "IBV_WR_SEND");
  EXPECT_EQ(bad, &chain[37]);
  a_.PostWrite(1, 37);
  uint64_t id = 0;
  for (const ibv_wc& wc : AwaitCompletions(a_.cq, 38))
    EXPECT_EQ(wc.wr_id, id++);
}

TEST_F(PostTest, AFullQueueRefusesTheRestOfAList) {
  // With the peer in RESET, nothing completes.
  ASSERT_EQ(Change::To(IBV_QPS_RESET).ApplyTo(b_.qp.get()), 0);
  std::deque<Write> chain = Chain(70);
  ibv_send_wr* bad_send = nullptr;
  EXPECT_ERRNO(mrc_post_send(a_.qp.get(), &chain[0], &bad_send), ENOMEM,
               "full");
  EXPECT_EQ(bad_send, &chain[64]);

  std::array<ibv_recv_wr, 70> receives{};
  for (size_t i = 1; i < 70; ++i) receives[i - 1].next = &receives[i];
  ibv_recv_wr* bad_receive = nullptr;
  EXPECT_MINUS_ONE(mrc_post_recv(a_.qp.get(), receives.data(), &bad_receive),
                   ENOMEM, "full");
  EXPECT_EQ(bad_receive, &receives[64]);
}

TEST_F(PostTest, RefusesAMalformedRequestAndSendsNothing) {
  const auto post = [&](void (*spoil)(Write&)) {
    Write write = a_.NewWrite(65);
    spoil(write);
    return mrc_post_send(a_.qp.get(), &write, nullptr);
  };
  EXPECT_ERRNO(post([](Write& w) { w.num_sge = 5; }), EINVAL, "max_send_sge");
  EXPECT_ERRNO(post([](Write& w) { w.num_sge = -1; }), EINVAL, "num_sge");
  EXPECT_ERRNO(post([](Write& w) { w.sg_list = nullptr; }), EINVAL, "sg_list");
  EXPECT_ERRNO(post([](Write& w) { w.send_flags = IBV_SEND_INLINE; }), EINVAL,
               "max_inline_data");
  EXPECT_ERRNO(post([](Write& w) {
                 w.send_flags = IBV_SEND_INLINE;
                 w.sge = {0, 1, 0};
               }),
               EINVAL, "NULL");
  EXPECT_EQ(host_a_.Counter("packets_sent"), 0U);
  EXPECT_EQ(a_.state(), IBV_QPS_RTS);
}

TEST_F(PostTest, RefusesScatterLengthsThatAddUpPast32Bits) {
  constexpr uint32_t kHalf = 1U << 31;
  const Pages huge(kHalf);
  const auto mr = Own(ibv_reg_mr(host_a_.pd.get(), huge.data(), kHalf, 0));
  for (const uint32_t last : {1U, kHalf}) {
    std::array<ibv_sge, 3> parts{{{huge.address(), kHalf, mr->lkey},
                                  {huge.address(), last, mr->lkey},
                                  {huge.address(), 8, mr->lkey}}};
    Write write = a_.NewWrite(0);
    write.sg_list = parts.data();
    write.num_sge = 3;
    EXPECT_ERRNO(a_.Post(write), EINVAL, "at most 2147483648 bytes");
  }
  EXPECT_EQ(host_a_.Counter("packets_sent"), 0U);
}

TEST_F(PostTest, RefusesWorkBeforeTheQpIsReady) {
  const Endpoint fresh(host_a_);
  Write write = fresh.NewWrite(1);
  ibv_recv_wr receive{};
  EXPECT_MINUS_ONE(mrc_post_recv(fresh.qp.get(), &receive, nullptr), EINVAL,
                   "not ready");
  ASSERT_EQ(Change::To(IBV_QPS_INIT).ApplyTo(fresh.qp.get()), 0);
  EXPECT_EQ(mrc_post_recv(fresh.qp.get(), &receive, nullptr), 0);
  EXPECT_ERRNO(fresh.Post(write), EINVAL, "not ready");
}

TEST_F(PostTest, RefusesAnImmediateThatCouldNeverBeSent) {
  Endpoint plain(host_a_);
  Change rts = Change::To(IBV_QPS_RTS);
  rts.mrc_mask = MRC_QP_MAX_WIMM;
  plain.Connect(b_.address(), rts);
  Write write = plain.NewWrite(1);
  write.opcode = IBV_WR_RDMA_WRITE_WITH_IMM;
  EXPECT_ERRNO(plain.Post(write), EINVAL, "max_wimm");
}

TEST_F(PostTest, ABadLocalKeyFailsItsRequestAndFlushesTheNext) {
  std::deque<Write> chain = Chain(2);
  chain[0].sge.lkey ^= 1;
  ASSERT_EQ(a_.Post(chain[0]), 0);
  const std::vector<ibv_wc> done = AwaitCompletions(a_.cq, 2);
  EXPECT_EQ(done[0].status, IBV_WC_LOC_PROT_ERR);
  EXPECT_EQ(done[1].status, IBV_WC_WR_FLUSH_ERR);
  EXPECT_EQ(a_.state(), IBV_QPS_ERR);
}

TEST_F(PostTest, WritesOnlyWhereTheTargetAllows) {
  const auto other_pd = Own(ibv_alloc_pd(host_b_.verbs.get()));
  for (const std::string obstacle : {"region", "domain", "bounds", "qp"}) {
    Endpoint from(host_a_);
    Endpoint to(host_b_);
    to.mr = Own(
        ibv_reg_mr(obstacle == "domain" ? other_pd.get() : host_b_.pd.get(),
                   to.memory.data(), obstacle == "bounds" ? 7 : 8,
                   obstacle == "region" ? IBV_ACCESS_LOCAL_WRITE : kWritable));
    Change rts = Change::To(IBV_QPS_RTS);
    if (obstacle == "qp") rts.verbs_mask |= IBV_QP_ACCESS_FLAGS;
    to.Connect(from.address(), rts);
    from.Connect(to.address());
    from.memory.data()[0] = 1;
    from.PostWrite(8);
    EXPECT_EQ(AwaitCompletion(from.cq).status, IBV_WC_REM_ACCESS_ERR)
        << obstacle;
    EXPECT_EQ(to.memory.data()[0], 0) << obstacle;
  }
}

TEST_F(PostTest, AnImmediateWithNoReceiveEndsInANamedError) {
  a_.PostImmediate(1, 1);
  const ibv_wc_status status = AwaitCompletion(a_.cq).status;
  EXPECT_NE(status, IBV_WC_SUCCESS);
  EXPECT_NE(status, IBV_WC_RETRY_EXC_ERR);
  EXPECT_NE(b_.error().find("receive"), std::string::npos) << b_.error();
}

TEST_F(PostTest, AFailedQpFlushesAndCanBeResetAndUsedAgain) {
  b_.PostReceive(1);
  ASSERT_EQ(Change::To(IBV_QPS_ERR).ApplyTo(b_.qp.get()), 0);
  b_.PostWrite(1, 2);
  for (const ibv_wc& wc : AwaitCompletions(b_.cq, 2)) {
    EXPECT_EQ(wc.status, IBV_WC_WR_FLUSH_ERR);
  }
  for (const Endpoint* end : {&a_, &b_}) {
    ASSERT_EQ(Change::To(IBV_QPS_RESET).ApplyTo(end->qp.get()), 0);
  }
  Connect(a_, b_);
  b_.PostWrite(1);
  EXPECT_EQ(AwaitCompletion(b_.cq).status, IBV_WC_SUCCESS);
  EXPECT_EQ(b_.error(), "");
}

TEST_F(PostTest, CountsBytesForTheQpTheDeviceAndEachPlaneAndPath) {
  a_.PostWrite(Endpoint::kSize);
  ASSERT_EQ(AwaitCompletion(a_.cq).status, IBV_WC_SUCCESS);
  const uint64_t sent = host_a_.Counter("bytes_sent", a_.qp.get());
  EXPECT_GE(sent, Endpoint::kSize);
  EXPECT_EQ(host_a_.Counter("bytes_sent"), sent);
  EXPECT_EQ(host_b_.Counter("bytes_received"), Endpoint::kSize);

  mrc_context* context = host_a_.context.get();
  for (const auto& [scope, count] :
       {std::pair{MRC_EXT_PLANES, 8}, {MRC_EXT_PATHS, 256}}) {
    std::vector<mrc_ext_path> paths(count);
    ASSERT_EQ(
        mrc_ext_query_paths(context, &host_b_.gid, scope, paths.data(), count),
        count);
    uint64_t total = 0;
    for (int i = 0; i < count; ++i) {
      EXPECT_EQ(paths[i].plane, i % 8U);
      total += paths[i].tx_bytes;
    }
    EXPECT_EQ(total, sent);
  }
}

TEST_F(PostTest, TheExtensionsDescribeTheDevice) {
  mrc_ext_device_info info{};
  ASSERT_EQ(mrc_ext_query_device(host_a_.context.get(), &info), 0);
  EXPECT_STREQ(info.link, "local");
  EXPECT_STREQ(info.port, "");
  EXPECT_EQ(info.engines, 1U);
  EXPECT_MINUS_ONE(mrc_ext_query_device(nullptr, &info), EINVAL,
                   "context is NULL");
}

TEST_F(PostTest, TheExtensionsFillNoMoreThanTheyAreGiven) {
  mrc_context* context = host_a_.context.get();
  const ibv_gid* peer = &host_b_.gid;
  std::array<mrc_ext_counter, 2> counters{};
  EXPECT_GT(mrc_ext_query_counters(context, nullptr, counters.data(), 1), 2);
  EXPECT_NE(counters[0].name, nullptr);
  EXPECT_EQ(counters[1].name, nullptr);
  EXPECT_EQ(mrc_ext_query_paths(context, peer, MRC_EXT_PATHS, nullptr, 0), 256);
  EXPECT_EQ(
      mrc_ext_query_paths(context, &host_a_.gid, MRC_EXT_PATHS, nullptr, 0), 0);
  EXPECT_EQ(mrc_ext_qp_error(a_.qp.get(), nullptr, 0), 0);

  EXPECT_MINUS_ONE(mrc_ext_query_counters(nullptr, nullptr, nullptr, 0), EINVAL,
                   "context is NULL");
  EXPECT_MINUS_ONE(mrc_ext_query_counters(context, nullptr, nullptr, 1), EINVAL,
                   "array is NULL");
  EXPECT_MINUS_ONE(mrc_ext_query_counters(context, b_.qp.get(), nullptr, 0),
                   EINVAL, "another context");
  EXPECT_MINUS_ONE(
      mrc_ext_query_paths(context, nullptr, MRC_EXT_PATHS, nullptr, 0), EINVAL,
      "peer is NULL");
  EXPECT_MINUS_ONE(
      mrc_ext_query_paths(context, peer, MRC_EXT_PATHS, nullptr, -1), EINVAL,
      "negative");
  EXPECT_MINUS_ONE(mrc_ext_qp_error(nullptr, nullptr, 0), EINVAL, "qp is NULL");
  EXPECT_MINUS_ONE(mrc_ext_qp_error(a_.qp.get(), nullptr, 1), EINVAL, "text");
}

}  // namespace
}  // namespace mrc::test
