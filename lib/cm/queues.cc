#include "cm/queues.h"

#include <algorithm>

#include "base/error.h"
#include "cm/devices.h"

namespace mrc::cm {
namespace {

absl::Status Move(const Id& id, std::initializer_list<ibv_qp_state> states) {
  for (const ibv_qp_state state : states) {
    ibv_qp_attr attr{};
    attr.qp_state = state;
    int mask = 0;
    if (absl::Status status = InitQpAttributes(id, attr, mask); !status.ok())
      return status;
    if (ibv_modify_qp(id.qp, &attr, mask) != 0) return LastFailure();
  }
  return absl::OkStatus();
}

// Leaves alone one that has been made.
ibv_cq* MakeCq(Id& id, uint32_t entries, ibv_comp_channel*& channel,
               ibv_cq*& cq) {
  if (channel == nullptr) channel = ibv_create_comp_channel(id.verbs);
  if (channel != nullptr && cq == nullptr)
    cq = ibv_create_cq(id.verbs, static_cast<int>(std::max(entries, 1U)),
                       static_cast<rdma_cm_id*>(&id), channel, 0);
  return cq;
}

void DestroyCq(ibv_comp_channel*& channel, ibv_cq*& cq) {
  if (cq != nullptr) ibv_destroy_cq(std::exchange(cq, nullptr));
  if (channel != nullptr)
    ibv_destroy_comp_channel(std::exchange(channel, nullptr));
}

absl::Status ChooseDomain(const Id& id, ibv_pd*& domain) {
  if (id.verbs == nullptr)
    return Error(EINVAL,
                 "the id has no device yet; resolve or bind its address");
  if (domain == nullptr) domain = id.pd;
  if (domain == nullptr)
    return Error(ENOMEM, "the id has no protection domain");
  return domain->context == id.verbs
             ? absl::OkStatus()
             : Error(EINVAL,
                     "pd must be made from the id's context, id->verbs");
}

}  // namespace

ibv_ah_attr PeerOf(const Id& id) {
  ibv_ah_attr peer{};
  peer.grh = {id.path.dgid, 0, id.gid_index, id.path.hop_limit,
              id.own.traffic_class};
  peer.is_global = 1;
  peer.port_num = id.port_num;
  return peer;
}

absl::Status InitQpAttributes(const Id& id, ibv_qp_attr& attr, int& mask) {
  if (id.verbs == nullptr) return Error(EINVAL, "the id has no device yet");
  const ibv_qp_state state = attr.qp_state;
  if (state < IBV_QPS_INIT || state > IBV_QPS_RTS)
    return Error(EINVAL, "qp_state must be INIT, RTR or RTS");
  attr = {};
  attr.qp_state = state;
  attr.port_num = id.port_num;
  attr.qp_access_flags = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
                         IBV_ACCESS_REMOTE_ATOMIC;
  attr.qkey = RDMA_UDP_QKEY;
  attr.ah_attr = PeerOf(id);
  attr.path_mtu = ibv_mtu(id.peer.mtu != 0 ? std::min(id.own.mtu, id.peer.mtu)
                                           : id.own.mtu);
  attr.dest_qp_num = ntohl(id.peer.qpn);
  attr.rq_psn = ntohl(id.peer.first_psn);
  attr.sq_psn = ntohl(id.own.first_psn);
  attr.max_dest_rd_atomic = id.peer.initiator_depth;
  attr.max_rd_atomic = id.peer.responder_resources;
  attr.rnr_retry = id.peer.rnr_retry_count;
  attr.timeout = id.ack_timeout.value_or(0);
  attr.retry_cnt = id.peer.type == Message::Type::kRequest ? id.peer.retry_count
                                                           : id.own.retry_count;
  mask = IBV_QP_STATE;
  if (state == IBV_QPS_INIT) {
    mask |= IBV_QP_PKEY_INDEX | IBV_QP_PORT |
            (id.datagrams() ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS);
  } else if (id.datagrams()) {
    mask |= state == IBV_QPS_RTS ? IBV_QP_SQ_PSN : 0;
  } else if (state == IBV_QPS_RTR) {
    mask |= IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
            IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  } else {
    mask |= IBV_QP_SQ_PSN | IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC |
            (id.ack_timeout ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT : 0);
  }
  return absl::OkStatus();
}

absl::Status CreateQp(Id& id, ibv_qp_init_attr_ex& attr) {
  if (id.qp != nullptr) return Error(EINVAL, "the id has a QP already");
  if ((attr.comp_mask & IBV_QP_INIT_ATTR_PD) == 0) attr.pd = nullptr;
  attr.comp_mask |= IBV_QP_INIT_ATTR_PD;
  absl::Status status = ChooseDomain(id, attr.pd);
  if (!status.ok()) return status;
  if (attr.srq == nullptr) attr.srq = id.srq;
  if (attr.send_cq == nullptr)
    attr.send_cq =
        MakeCq(id, attr.cap.max_send_wr, id.send_cq_channel, id.send_cq);
  if (attr.recv_cq == nullptr)
    attr.recv_cq =
        MakeCq(id, attr.cap.max_recv_wr, id.recv_cq_channel, id.recv_cq);
  if (attr.send_cq != nullptr && attr.recv_cq != nullptr)
    id.qp = ibv_create_qp_ex(id.verbs, &attr);
  status = id.qp != nullptr ? Move(id, {IBV_QPS_INIT}) : LastFailure();
  if (status.ok() && id.datagrams()) status = ConnectQp(id);
  if (status.ok()) {
    id.pd = attr.pd;
  } else {
    DestroyQp(id);
  }
  return status;
}

void DestroyQp(Id& id) {
  if (id.qp != nullptr) ibv_destroy_qp(std::exchange(id.qp, nullptr));
  DestroyCq(id.send_cq_channel, id.send_cq);
  if (id.srq == nullptr) DestroyCq(id.recv_cq_channel, id.recv_cq);
}

absl::Status CreateSrq(Id& id, ibv_srq_init_attr_ex& attr) {
  if (id.srq != nullptr) return Error(EINVAL, "the id has an SRQ already");
  if ((attr.comp_mask & IBV_SRQ_INIT_ATTR_TYPE) != 0 &&
      attr.srq_type != IBV_SRQT_BASIC)
    return Error(EOPNOTSUPP, "srq_type must be IBV_SRQT_BASIC");
  if ((attr.comp_mask & IBV_SRQ_INIT_ATTR_PD) == 0) attr.pd = nullptr;
  absl::Status status = ChooseDomain(id, attr.pd);
  if (!status.ok()) return status;
  ibv_srq_init_attr plain{attr.srq_context, attr.attr};
  id.srq = ibv_create_srq(attr.pd, &plain);
  if (id.srq == nullptr) return LastFailure();
  attr.attr = plain.attr;
  id.pd = attr.pd;
  return status;
}

void DestroySrq(Id& id) {
  if (id.srq != nullptr) ibv_destroy_srq(std::exchange(id.srq, nullptr));
  if (id.qp == nullptr) DestroyCq(id.recv_cq_channel, id.recv_cq);
}

absl::Status ConnectQp(const Id& id) {
  return id.qp != nullptr ? Move(id, {IBV_QPS_RTR, IBV_QPS_RTS})
                          : absl::OkStatus();
}

void FailQp(const Id& id) {
  ibv_qp_attr attr{};
  attr.qp_state = IBV_QPS_ERR;
  if (id.qp != nullptr) ibv_modify_qp(id.qp, &attr, IBV_QP_STATE);
}

}  // namespace mrc::cm
