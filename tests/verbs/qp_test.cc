// RC queue pairs, through the calls of verbs.h.

#include <arpa/inet.h>

#include <thread>

#include "verbs/verbs_end.h"

namespace mrc::test {
namespace {

using VerbsQpTest = VerbsPairTest;
using VerbsSetupTest = ApiTest;

TEST_F(VerbsQpTest, EachKindOfRequestCompletesAsInRc) {
  constexpr uint32_t kSize = 100001;
  const struct {
    ibv_wr_opcode request;
    ibv_wc_opcode sent;
    ibv_wc_opcode received;
    unsigned flags;
  } kinds[] = {
      {IBV_WR_SEND, IBV_WC_SEND, IBV_WC_RECV, 0},
      {IBV_WR_SEND_WITH_IMM, IBV_WC_SEND, IBV_WC_RECV, IBV_WC_WITH_IMM},
      {IBV_WR_RDMA_WRITE_WITH_IMM, IBV_WC_RDMA_WRITE, IBV_WC_RECV_RDMA_WITH_IMM,
       IBV_WC_WITH_IMM}};
  for (const auto& kind : kinds) {
    const uint32_t id = 10 + kind.request;
    a_.memory.Fill(kind.request);
    ASSERT_EQ(b_.Receive(id + 1, {b_.Slice(kSize + 5)}), 0);
    ASSERT_EQ(a_.Post(a_.Request(kind.request, kSize, id)), 0);
    const ibv_wc sent = a_.Next();
    EXPECT_EQ(sent.status, IBV_WC_SUCCESS);
    EXPECT_EQ(sent.wr_id, id);
    EXPECT_EQ(sent.opcode, kind.sent);
    const ibv_wc got = b_.Next();
    EXPECT_EQ(got.status, IBV_WC_SUCCESS);
    EXPECT_EQ(got.wr_id, id + 1);
    EXPECT_EQ(got.opcode, kind.received);
    EXPECT_EQ(got.byte_len, kSize);
    EXPECT_EQ(got.qp_num, b_.qp->qp_num);
    EXPECT_EQ(got.wc_flags, kind.flags);
    EXPECT_EQ(ntohl(got.imm_data), kind.flags != 0 ? id : 0);
    EXPECT_TRUE(b_.memory.Holds(kind.request, kSize));
    EXPECT_EQ(b_.memory.data()[kSize], 0);
  }
}

TEST_F(VerbsSetupTest, TheLargestSendArrivesAndALargerOneIsRefused) {
  constexpr uint32_t kPart = 64 << 20;
  const Host host;
  VerbsEnd a(host, 16, kPart);
  VerbsEnd b(host, 16, kPart);
  Connect(a, b);
  std::vector<ibv_sge> source(32, a.Slice(kPart));
  Work send = a.Request(IBV_WR_SEND, 0);
  send.sg_list = source.data();
  send.num_sge = 32;
  ++source[0].length;
  EXPECT_ERRNO(a.Post(send), EINVAL, "at most 2147483648 bytes");
  --source[0].length;

  a.memory.data()[kPart - 1] = 77;
  ASSERT_EQ(b.Receive(0, std::vector<ibv_sge>(32, b.Slice(kPart))), 0);
  ASSERT_EQ(a.Post(send), 0);
  EXPECT_EQ(b.Next().byte_len, 1U << 31);
  EXPECT_EQ(a.Next().status, IBV_WC_SUCCESS);
  EXPECT_EQ(b.memory.data()[kPart - 1], 77);
}

TEST_F(VerbsSetupTest, AFlagNeverShowsBeforeTheDataWrittenAheadOfIt) {
  Set("MRC_FAULTS", "plane1:delay=1ms,all:loss=2%");
  const Host host_a("mrc0");
  const Host host_b("mrc1");
  VerbsEnd a(host_a);
  VerbsEnd b(host_b);
  Connect(a, b);
  constexpr uint32_t kSize = 200000;
  for (uint8_t round = 1; round <= 20; ++round) {
    a.memory.Fill(round);
    Work data = a.Request(IBV_WR_RDMA_WRITE, kSize);
    data.send_flags = 0;
    Write flag({reinterpret_cast<uintptr_t>(&round), 1, 0}, a.peer, 0);
    flag.send_flags |= IBV_SEND_INLINE;
    flag.wr.rdma.remote_addr += kSize;
    data.next = &flag;
    ASSERT_EQ(a.Post(data), 0);
    Await([&] {
      return __atomic_load_n(b.memory.data() + kSize, __ATOMIC_ACQUIRE) ==
             round;
    });
    ASSERT_TRUE(b.memory.Holds(round, kSize));
    ASSERT_EQ(a.Next().status, IBV_WC_SUCCESS);
  }
}

TEST_F(VerbsSetupTest, WritesPassBothWaysBetweenVerbsAndMrcQps) {
  Set("MRC_STRICT", "1");
  const Host strict("mrc0");
  Set("MRC_STRICT", "0");
  const Host lenient("mrc1");
  VerbsEnd verbs(strict);
  Endpoint mrc(lenient);
  verbs.Connect(mrc.address());
  mrc.Connect(verbs.address());

  verbs.memory.Fill(1);
  mrc.PostReceive();
  ASSERT_EQ(verbs.Post(verbs.Request(IBV_WR_RDMA_WRITE_WITH_IMM, 9999, 5)), 0);
  EXPECT_EQ(ntohl(AwaitCompletion(mrc.cq).imm_data), 5U);
  EXPECT_EQ(verbs.Next().status, IBV_WC_SUCCESS);
  EXPECT_TRUE(mrc.memory.Holds(1, 9999));

  mrc.memory.Fill(2);
  ASSERT_EQ(verbs.Receive(0), 0);
  mrc.PostImmediate(9999, 6);
  EXPECT_EQ(ntohl(verbs.Next().imm_data), 6U);
  EXPECT_TRUE(verbs.memory.Holds(2, 9999));

  ASSERT_EQ(verbs.Post(verbs.Request(IBV_WR_SEND, 1)), 0);
  EXPECT_EQ(verbs.Next().status, IBV_WC_REM_INV_REQ_ERR);
}

TEST_F(VerbsSetupTest, RnrRetryRunsOutAndAResetQpWorksAgain) {
  const Host host;
  VerbsEnd a(host);
  VerbsEnd b(host);
  a.Connect(b.address(), 0);
  b.Connect(a.address());
  ASSERT_EQ(a.Post(a.Request(IBV_WR_SEND, 1)), 0);
  EXPECT_EQ(a.Next().status, IBV_WC_RNR_RETRY_EXC_ERR);
  EXPECT_EQ(a.Query().qp_state, IBV_QPS_ERR);

  ASSERT_EQ(a.MoveTo(IBV_QPS_RESET), 0);
  ASSERT_EQ(b.MoveTo(IBV_QPS_RESET), 0);
  Connect(a, b);
  EXPECT_EQ(a.qp->state, IBV_QPS_RTS);
  EXPECT_EQ(a.Query().rnr_retry, 7);
  ASSERT_EQ(a.Post(a.Request(IBV_WR_SEND, 1)), 0);
  ASSERT_EQ(b.Receive(0, {b.Slice(1)}), 0);
  EXPECT_EQ(a.Next().status, IBV_WC_SUCCESS);
}

TEST_F(VerbsSetupTest, AKilledPeerFailsItsQpAndNoOther) {
  Child child([](const Child& parent) {
    const Host host("mrc1");
    VerbsEnd end(host);
    end.Connect(parent.Exchange(end.address()));
    parent.Exchange();
    parent.Exchange();
  });
  const Host host("mrc0");
  VerbsEnd doomed(host);
  VerbsEnd a(host);
  VerbsEnd b(host);
  Connect(a, b);
  doomed.Connect(child.Exchange(doomed.address()), 7, 10);
  child.Exchange();
  child.Kill();
  for (const VerbsEnd* end : {&doomed, &doomed, &a}) {
    ASSERT_EQ(end->Post(end->Request(IBV_WR_SEND, 0)), 0);
  }
  EXPECT_EQ(doomed.Next().status, IBV_WC_RETRY_EXC_ERR);
  EXPECT_EQ(doomed.Next().status, IBV_WC_WR_FLUSH_ERR);
  ASSERT_EQ(b.Receive(0), 0);
  EXPECT_EQ(a.Next().status, IBV_WC_SUCCESS);
}

TEST_F(VerbsQpTest, AWatchdogCanFailAQpThatAnotherThreadPolls) {
  for (uint32_t id = 0; id < VerbsEnd::kDepth; ++id) {
    ASSERT_EQ(a_.Post(a_.Request(IBV_WR_SEND, 1, id)), 0);
  }
  EXPECT_ERRNO(a_.Post(a_.Request(IBV_WR_SEND, 1)), ENOMEM, "full");
  const std::jthread watchdog([&] { EXPECT_EQ(a_.MoveTo(IBV_QPS_ERR), 0); });
  for (uint32_t id = 0; id < VerbsEnd::kDepth; ++id) {
    const ibv_wc wc = a_.Next();
    EXPECT_EQ(wc.wr_id, id);
    EXPECT_EQ(wc.status, IBV_WC_WR_FLUSH_ERR);
  }
}

TEST_F(VerbsQpTest, ADeregisteredReceiveBufferIsNeverTouched) {
  ASSERT_EQ(b_.Receive(0, {b_.Slice(64)}), 0);
  b_.mr.reset();
  b_.memory.Revoke();
  ASSERT_EQ(a_.Post(a_.Request(IBV_WR_SEND, 64)), 0);
  EXPECT_EQ(b_.Next().status, IBV_WC_LOC_PROT_ERR);
  EXPECT_EQ(a_.Next().status, IBV_WC_REM_OP_ERR);
}

TEST_F(VerbsQpTest, WhatMrcCannotDoIsRefusedAtOnceAndByName) {
  EXPECT_ERRNO(a_.Post(a_.Request(IBV_WR_TSO, 8)), EINVAL, "IBV_WR_TSO");
  EXPECT_EQ(a_.Query().qp_state, IBV_QPS_RTS);
  ibv_qp_init_attr attr = a_.InitAttr();
  attr.qp_type = IBV_QPT_RAW_PACKET;
  EXPECT_NULL(ibv_create_qp(host_a_.pd.get(), &attr), EOPNOTSUPP, "_RC");
  attr.qp_type = IBV_QPT_UC;
  a_.qp.reset(ibv_create_qp(host_a_.pd.get(), &attr));
  EXPECT_ERRNO(a_.Post(a_.Request(IBV_WR_RDMA_READ, 8)), EINVAL,
               "IBV_WR_RDMA_READ");
}

TEST_F(VerbsQpTest, BadArgumentsAreNamed) {
  ibv_qp_init_attr init = a_.InitAttr();
  EXPECT_NULL(ibv_create_qp(host_b_.pd.get(), &init), EINVAL,
              "another context");
  init.cap.max_recv_sge = 33;
  EXPECT_NULL(ibv_create_qp(host_a_.pd.get(), &init), EINVAL, "max_recv_sge");
  ibv_qp_attr attr{};
  // NICs take any value of these.
  attr.rnr_retry = 14;
  attr.min_rnr_timer = 40;
  EXPECT_EQ(ibv_modify_qp(a_.qp.get(), &attr,
                          IBV_QP_RNR_RETRY | IBV_QP_MIN_RNR_TIMER),
            0);
  attr.pkey_index = 1;
  EXPECT_ERRNO(ibv_modify_qp(a_.qp.get(), &attr, IBV_QP_PKEY_INDEX), EINVAL,
               "pkey_index");
  EXPECT_ERRNO(a_.Receive(0, std::vector<ibv_sge>(33)), EINVAL, "max_recv_sge");
  for (uint32_t i = 0; i < VerbsEnd::kDepth; ++i) ASSERT_EQ(a_.Receive(i), 0);
  EXPECT_ERRNO(a_.Receive(0), ENOMEM, "full");
  EXPECT_ERRNO(ibv_destroy_cq(a_.cq.get()), EBUSY, "QPs");
}

TEST_F(VerbsSetupTest, AnExtendedQpPostsAllOfABatchOrNone) {
  const Host host;
  VerbsEnd a(host);
  VerbsEnd b(host);
  ibv_qp_init_attr_ex init{};
  init.send_cq = init.recv_cq = a.cq.get();
  init.cap = a.InitAttr().cap;
  init.qp_type = IBV_QPT_RC;
  init.pd = host.pd.get();
  init.comp_mask = IBV_QP_INIT_ATTR_PD | IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  init.send_ops_flags = IBV_QP_EX_WITH_TSO;
  EXPECT_NULL(ibv_create_qp_ex(host.verbs.get(), &init), EOPNOTSUPP,
              "IBV_WR_TSO");
  init.send_ops_flags = IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_SEND;
  a.qp.reset(ibv_create_qp_ex(host.verbs.get(), &init));
  Connect(a, b);
  ibv_qp_ex* qp = ibv_qp_to_qp_ex(a.qp.get());
  a.memory.Fill(3);
  const auto begin = [&](uint64_t id, uint32_t writes) {
    ibv_wr_start(qp);
    qp->wr_id = id;
    qp->wr_flags = IBV_SEND_SIGNALED;
    for (; writes > 0; --writes) {
      ibv_wr_rdma_write(qp, a.peer.rkey, a.peer.memory);
      ibv_wr_set_sge(qp, a.mr->lkey, a.memory.address(), 5000);
    }
  };

  begin(1, 1);
  ibv_wr_abort(qp);
  begin(2, 1);
  const ibv_mw_bind_info nothing{};
  ibv_wr_bind_mw(qp, nullptr, 0, &nothing);
  EXPECT_ERRNO(ibv_wr_complete(qp), EINVAL, "bind_mw.mw is NULL");
  begin(3, VerbsEnd::kDepth + 1);
  EXPECT_ERRNO(ibv_wr_complete(qp), ENOMEM, "full");

  begin(4, 1);
  ibv_wr_send(qp);
  char text[] = "inline";
  ibv_wr_set_inline_data(qp, text, sizeof text);
  text[0] = 'X';
  ASSERT_EQ(ibv_wr_complete(qp), 0);
  EXPECT_EQ(a.Next().wr_id, 4U);
  EXPECT_TRUE(b.memory.Holds(3, 5000));
  ASSERT_EQ(b.Receive(0, {b.Slice(64)}), 0);
  EXPECT_EQ(b.Next().byte_len, sizeof text);
  EXPECT_STREQ(reinterpret_cast<char*>(b.memory.data()), "inline");
}

}  // namespace
}  // namespace mrc::test
