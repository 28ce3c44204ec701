#include "verbs/verbs_end.h"

#include <arpa/inet.h>

namespace mrc::test {

VerbsEnd::VerbsEnd(const Host& host, int cq_entries, size_t size)
    : host(host),
      memory(size),
      mr(Own(ibv_reg_mr(host.pd.get(), memory.data(), size, kWritable))),
      channel(ibv_create_comp_channel(host.verbs.get())),
      cq(ibv_create_cq(host.verbs.get(), cq_entries, this, channel.get(), 0)) {
  ibv_qp_init_attr attr = InitAttr();
  qp.reset(ibv_create_qp(host.pd.get(), &attr));
  Require(qp != nullptr);
}

ibv_qp_init_attr VerbsEnd::InitAttr() const {
  ibv_qp_init_attr attr{};
  attr.send_cq = attr.recv_cq = cq.get();
  attr.cap = {kDepth, kDepth, 32, 32, 64};
  attr.qp_type = IBV_QPT_RC;
  return attr;
}

Address VerbsEnd::address() const {
  return {host.gid, qp->qp_num, mr->rkey, memory.address()};
}

ibv_qp_attr VerbsEnd::Query() const {
  ibv_qp_attr attr{};
  ibv_qp_init_attr init{};
  Require(ibv_query_qp(qp.get(), &attr, IBV_QP_STATE, &init) == 0);
  return attr;
}

int VerbsEnd::MoveTo(ibv_qp_state state) const {
  ibv_qp_attr attr = Change::To(state).verbs;
  return ibv_modify_qp(qp.get(), &attr, IBV_QP_STATE);
}

void VerbsEnd::Connect(const Address& to, uint8_t rnr_retry, uint8_t timeout) {
  peer = to;
  ibv_qp_attr attr = Change::ToRtr(to).verbs;
  attr.port_num = 1;
  attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  attr.path_mtu = IBV_MTU_4096;
  attr.min_rnr_timer = 12;
  attr.timeout = timeout;
  attr.retry_cnt = 7;
  attr.rnr_retry = rnr_retry;
  const auto enter = [&](ibv_qp_state state, int mask) {
    attr.qp_state = state;
    Require(ibv_modify_qp(qp.get(), &attr, IBV_QP_STATE | mask) == 0);
  };
  enter(IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  enter(IBV_QPS_RTR, IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
                         IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
                         IBV_QP_MIN_RNR_TIMER);
  enter(IBV_QPS_RTS, IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                         IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

ibv_sge VerbsEnd::Slice(uint32_t length) const {
  return {memory.address(), length, mr->lkey};
}

Work VerbsEnd::Request(ibv_wr_opcode opcode, uint32_t size, uint32_t id) const {
  return {opcode, Slice(size), peer, id};
}

int VerbsEnd::Post(const ibv_send_wr& wr) const {
  ibv_send_wr copy = wr;
  copy.imm_data = htonl(wr.wr_id);
  ibv_send_wr* bad = nullptr;
  const int error = ibv_post_send(qp.get(), &copy, &bad);
  EXPECT_EQ(bad, error != 0 ? &copy : nullptr);
  return error;
}

int VerbsEnd::Receive(uint64_t id, std::vector<ibv_sge> buffers) const {
  ibv_recv_wr wr{id, nullptr, buffers.data(), static_cast<int>(buffers.size())};
  ibv_recv_wr* bad = nullptr;
  return ibv_post_recv(qp.get(), &wr, &bad);
}

ibv_wc VerbsEnd::Next() const {
  ibv_wc wc{};
  Await([&] {
    const int count = ibv_poll_cq(cq.get(), 1, &wc);
    Require(count >= 0);
    return count == 1;
  });
  return wc;
}

void Connect(VerbsEnd& a, VerbsEnd& b) {
  a.Connect(b.address());
  b.Connect(a.address());
}

}  // namespace mrc::test
