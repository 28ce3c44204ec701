// Reads, atomics, shared receives, UD and what goes with them, through verbs.h.

#include <gmock/gmock.h>
#include <sys/mman.h>

#include "verbs/verbs_end.h"

namespace mrc::test {
namespace {

constexpr int kAllRights =
    kWritable | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_ATOMIC;

class VerbsMessages : public VerbsPairTest {
 protected:
  VerbsMessages() {
    ibv_qp_attr attr{};
    attr.qp_access_flags = kAllRights;
    Require(ibv_modify_qp(b_.qp.get(), &attr, IBV_QP_ACCESS_FLAGS) == 0);
  }
  void Allow(int access) {
    Require(ibv_rereg_mr(b_.mr.get(), IBV_REREG_MR_CHANGE_ACCESS, nullptr,
                         nullptr, 0, access) == 0);
  }
  ibv_wc_status Do(const ibv_send_wr& wr) {
    Require(a_.Post(wr) == 0);
    return a_.Next().status;
  }
  uint64_t Atomic(ibv_wr_opcode opcode, uint64_t first, uint64_t second = 0) {
    Work wr = a_.Request(opcode, 8);
    wr.wr.atomic = {a_.peer.memory, first, second, a_.peer.rkey};
    EXPECT_EQ(Do(wr), IBV_WC_SUCCESS);
    return *reinterpret_cast<uint64_t*>(a_.memory.data());
  }
};

TEST_F(VerbsMessages, AReadNeedsTheRegionsRightWhichCanBeChanged) {
  b_.memory.Fill(4);
  Allow(kAllRights);
  ASSERT_EQ(a_.Post(a_.Request(IBV_WR_RDMA_READ, 300001, 9)), 0);
  const ibv_wc wc = a_.Next();
  EXPECT_EQ(std::tuple(wc.status, wc.opcode, wc.byte_len),
            std::tuple(IBV_WC_SUCCESS, IBV_WC_RDMA_READ, 300001U));
  EXPECT_TRUE(a_.memory.Holds(4, 300001));
  EXPECT_EQ(ibv_rereg_mr(b_.mr.get(), IBV_REREG_MR_CHANGE_ACCESS, nullptr,
                         nullptr, 0, IBV_ACCESS_REMOTE_WRITE),
            IBV_REREG_MR_ERR_INPUT);
  EXPECT_EQ(Do(a_.Request(IBV_WR_RDMA_READ, 8)), IBV_WC_SUCCESS);
  Allow(kWritable);
  EXPECT_EQ(Do(a_.Request(IBV_WR_RDMA_READ, 8)), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(VerbsMessages, UcxsFlushReadsZerosThoughItHasNoKey) {
  a_.memory.Fill(4);
  Allow(kAllRights);
  auto flush = a_.Request(IBV_WR_RDMA_READ, 8);
  flush.wr.rdma = {0, 0xFF};
  EXPECT_EQ(Do(flush), IBV_WC_SUCCESS);
  EXPECT_EQ(*reinterpret_cast<const uint64_t*>(flush.sg_list->addr), 0U);
  flush.wr.rdma.remote_addr = 8;
  EXPECT_EQ(Do(flush), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(VerbsMessages, AtomicsReturnWhatWasThere) {
  Allow(kAllRights);
  EXPECT_EQ(Atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 5), 0U);
  EXPECT_EQ(Atomic(IBV_WR_ATOMIC_CMP_AND_SWP, 4, 100), 5U);
  EXPECT_EQ(Atomic(IBV_WR_ATOMIC_CMP_AND_SWP, 5, 200), 5U);
  EXPECT_EQ(Atomic(IBV_WR_ATOMIC_FETCH_AND_ADD, 0), 200U);
}

TEST_F(VerbsMessages, AReadOfMemoryThatHasGoneFailsAndEndsNoProcess) {
  Allow(kAllRights);
  b_.memory.Revoke();
  EXPECT_EQ(Do(a_.Request(IBV_WR_RDMA_READ, 100000)), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(VerbsMessages, AnOnDemandRegionReachesWhateverIsMappedNow) {
  const auto all = Own(ibv_reg_mr(host_b_.pd.get(), nullptr, SIZE_MAX,
                                  kAllRights | IBV_ACCESS_ON_DEMAND));
  const Pages later(8192);
  a_.memory.Fill(6);
  a_.peer.rkey = all->rkey;
  a_.peer.memory = later.address();
  EXPECT_EQ(Do(a_.Request(IBV_WR_RDMA_WRITE, 8192)), IBV_WC_SUCCESS);
  EXPECT_TRUE(later.Holds(6, 8192));
  later.Revoke();
  EXPECT_EQ(Do(a_.Request(IBV_WR_RDMA_WRITE, 8192)), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(VerbsMessages, ABoundWindowKeepsItsRegion) {
  Allow(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
  ibv_mw* window = ibv_alloc_mw(host_b_.pd.get(), IBV_MW_TYPE_1);
  ibv_mw_bind bind{
      0,
      IBV_SEND_SIGNALED,
      {b_.mr.get(), b_.memory.address(), 64, IBV_ACCESS_REMOTE_WRITE}};
  ASSERT_EQ(ibv_bind_mw(b_.qp.get(), window, &bind), 0);
  EXPECT_EQ(b_.Next().opcode, IBV_WC_BIND_MW);
  a_.peer.rkey = window->rkey;
  EXPECT_EQ(Do(a_.Request(IBV_WR_RDMA_WRITE, 64)), IBV_WC_SUCCESS);
  EXPECT_ERRNO(ibv_dereg_mr(b_.mr.get()), EBUSY, "window");
  EXPECT_EQ(ibv_dealloc_mw(window), 0);
  EXPECT_EQ(Do(a_.Request(IBV_WR_RDMA_WRITE, 64)), IBV_WC_REM_ACCESS_ERR);
}

TEST_F(VerbsMessages, AResizedCqKeepsItsCompletions) {
  ASSERT_EQ(a_.MoveTo(IBV_QPS_ERR), 0);
  for (int id = 0; id < 40; ++id) ASSERT_EQ(a_.Receive(id), 0);
  EXPECT_ERRNO(ibv_resize_cq(a_.cq.get(), 39), EINVAL, "holds more");
  ASSERT_EQ(ibv_resize_cq(a_.cq.get(), 1000), 0);
  for (int id = 40; id < 1000; ++id) ASSERT_EQ(a_.Receive(id), 0);
  for (uint64_t id = 0; id < 1000; ++id) ASSERT_EQ(a_.Next().wr_id, id);
}

using VerbsSharing = ApiTest;

TEST_F(VerbsSharing, QpsOnChosenEnginesShareReceivesAndTheirLimit) {
  Set("MRC_ENGINES", "2");
  const Host host;
  ASSERT_EQ(host.verbs->num_comp_vectors, 2);
  ibv_srq_init_attr init{nullptr, {4, 1, 0}};
  ibv_srq* srq = ibv_create_srq(host.pd.get(), &init);
  {
    VerbsEnd senders[] = {VerbsEnd(host), VerbsEnd(host)};
    VerbsEnd takers[] = {VerbsEnd(host), VerbsEnd(host)};
    for (int i = 0; i < 2; ++i) {
      takers[i].qp.reset();
      takers[i].cq.reset(
          ibv_create_cq(host.verbs.get(), 16, nullptr, nullptr, 1 - i));
      ibv_qp_init_attr attr = takers[i].InitAttr();
      attr.srq = srq;
      takers[i].qp.reset(ibv_create_qp(host.pd.get(), &attr));
      Connect(senders[i], takers[i]);
      ibv_recv_wr wr{static_cast<uint64_t>(i), nullptr, nullptr, 0};
      ASSERT_EQ(ibv_post_srq_recv(srq, &wr, &wr.next), 0);
    }
    // Each engine has a block of numbers.
    EXPECT_EQ(takers[0].qp->qp_num >> 16, (takers[1].qp->qp_num >> 16) + 1);
    EXPECT_ERRNO(takers[0].Receive(0), EINVAL, "ibv_post_srq_recv");
    EXPECT_ERRNO(ibv_destroy_srq(srq), EBUSY, "QPs");
    init.attr.srq_limit = 1;
    ASSERT_EQ(ibv_modify_srq(srq, &init.attr, IBV_SRQ_LIMIT), 0);
    for (uint64_t i = 0; i < 2; ++i) {
      EXPECT_FALSE(IsReadable(host.verbs->async_fd));
      ASSERT_EQ(senders[i].Post(senders[i].Request(IBV_WR_SEND, 0)), 0);
      EXPECT_EQ(takers[i].Next().wr_id, i);
    }
    ibv_async_event event{};
    ASSERT_EQ(ibv_get_async_event(host.verbs.get(), &event), 0);
    EXPECT_EQ(std::pair(event.event_type, event.element.srq),
              std::pair(IBV_EVENT_SRQ_LIMIT_REACHED, srq));
    ibv_ack_async_event(&event);
  }
  EXPECT_EQ(ibv_destroy_srq(srq), 0);
}

TEST_F(VerbsMessages, ADatagramCanBeAnsweredFromItsCompletion) {
  for (VerbsEnd* end : {&a_, &b_}) {
    ibv_qp_init_attr init = end->InitAttr();
    init.qp_type = IBV_QPT_UD;
    end->qp.reset(ibv_create_qp(end->host.pd.get(), &init));
    ibv_qp_attr attr{};
    attr.qkey = 77;
    for (const ibv_qp_state state : {IBV_QPS_INIT, IBV_QPS_RTR, IBV_QPS_RTS}) {
      attr.qp_state = state;
      ASSERT_EQ(ibv_modify_qp(end->qp.get(), &attr, IBV_QP_STATE | IBV_QP_QKEY),
                0);
    }
    ASSERT_EQ(end->Receive(0, {end->Slice(140)}), 0);
  }
  const auto send = [](const VerbsEnd& from, ibv_ah* handle, uint32_t qpn) {
    Work wr = from.Request(IBV_WR_SEND, 5000);
    wr.wr.ud = {handle, qpn, 77};
    wr.send_flags = 0;
    EXPECT_ERRNO(from.Post(wr), EINVAL, "active_mtu");
    wr.sge.length = 100;
    EXPECT_EQ(from.Post(wr), 0);
    EXPECT_EQ(ibv_destroy_ah(handle), 0);
  };
  ibv_ah_attr to{};
  to.grh.dgid = host_b_.gid;
  to.is_global = to.port_num = 1;
  send(a_, ibv_create_ah(host_a_.pd.get(), &to), b_.qp->qp_num);
  ibv_wc wc = b_.Next();
  EXPECT_EQ(std::pair(wc.byte_len, wc.wc_flags),
            std::pair(140U, unsigned{IBV_WC_GRH}));
  send(b_,
       ibv_create_ah_from_wc(host_b_.pd.get(), &wc,
                             reinterpret_cast<ibv_grh*>(b_.memory.data()), 1),
       wc.src_qp);
  EXPECT_EQ(a_.Next().src_qp, b_.qp->qp_num);

  Work flood = a_.Request(IBV_WR_SEND, 0);
  flood.wr.ud = {ibv_create_ah(host_a_.pd.get(), &to), b_.qp->qp_num, 77};
  for (int i = 0; i < a_.cq->cqe; ++i) ASSERT_EQ(a_.Post(flood), 0);
  EXPECT_ERRNO(a_.Post(flood), ENOMEM, "full");
  EXPECT_EQ(ibv_destroy_ah(flood.wr.ud.ah), 0);
}

}  // namespace

}  // namespace mrc::test
