#include "nccl/queue_pairs.h"

#include <algorithm>
#include <bit>
#include <random>

#include "connect/qp_link.h"

namespace mrc::nccl {

absl::Status QueuePairs::Create(int count, Card& card) {
  mrc_context* context = device_->context.get();
  cq_.reset(mrc_create_cq(context, 2 * kDepth * count, nullptr, nullptr, 0));
  if (cq_ == nullptr) return LastError();
  for (int i = 0; i < count; ++i) {
    mrc_qp_init_attr init{};
    init.send_cq = init.recv_cq = cq_.get();
    init.cap.max_send_wr = init.cap.max_recv_wr = kDepth;
    init.cap.max_send_sge = 1;
    init.cap.max_inline_data = i == 0 ? sizeof(OfferGroup) : 0;
    init.sq_sig_all = 1;
    init.pd = device_->domain.get();
    mrc_qp* qp = qps_.emplace_back(mrc_create_qp(context, &init)).get();
    if (qp == nullptr || mrc_get_qpn(qp, &card.qpns[i]) != 0) {
      return LastError();
    }
  }
  card.qp_count = count;
  card.gid = std::to_array(device_->gid.raw);
  card.mtu = device_->mtu;
  card.max_mpr = device_->limits.mpr_attr.max_mpr;
  card.first_psn = std::random_device()() & 0xFFFFFF;
  return absl::OkStatus();
}

absl::Status QueuePairs::Connect(const Card& own, const Card& peer) {
  // The peer is this library too.
  connect::QpLink link{
      .limits = device_->limits,
      .peer = {peer.gid, peer.first_psn, device_->limits.cap, kDepth,
               static_cast<uint8_t>(peer.max_mpr)},
      .first_psn = own.first_psn,
      .mtu = 128U << std::min(own.mtu, peer.mtu),
      .traffic_class = static_cast<uint8_t>(own.traffic_class)};
  link.SetPatience(device_->timeout);
  absl::Status status;
  for (int qp = 0; qp < size() && status.ok(); ++qp) {
    if (link.Connect(qps_[qp].get(), peer.qpns[qp], mrc_modify_qp) != 0)
      return LastError();
    for (int i = 0; i < kDepth && status.ok(); ++i) status = PostReceive(qp);
  }
  return status;
}

absl::Status QueuePairs::PostReceive(uint64_t qp) {
  ibv_recv_wr request{};
  request.wr_id = qp;
  ibv_recv_wr* refused = nullptr;
  return mrc_post_recv(qps_[qp].get(), &request, &refused) == 0
             ? absl::OkStatus()
             : LastError();
}

absl::Status QueuePairs::Post(const Write& write) {
  ibv_sge source = write.source;
  ibv_send_wr request{};
  request.wr_id = write.id;
  request.sg_list = &source;
  request.num_sge = source.length == 0 ? 0 : 1;
  request.opcode =
      write.notice ? IBV_WR_RDMA_WRITE_WITH_IMM : IBV_WR_RDMA_WRITE;
  request.send_flags = source.lkey == 0 ? IBV_SEND_INLINE : 0;
  request.imm_data = std::bit_cast<uint32_t>(write.notice.value_or(Notice{}));
  request.wr.rdma.remote_addr = write.address;
  request.wr.rdma.rkey = write.key;
  ibv_send_wr* refused = nullptr;
  return mrc_post_send(qps_[write.qp].get(), &request, &refused) == 0
             ? absl::OkStatus()
             : LastError();
}

absl::Status QueuePairs::Poll(std::span<ibv_wc>& completions) {
  const int count = mrc_poll_cq(cq_.get(), static_cast<int>(completions.size()),
                                completions.data());
  completions = completions.first(std::max(count, 0));
  if (count < 0) return LastError();
  absl::Status status;
  for (const ibv_wc& completion : completions) {
    if (completion.status == IBV_WC_SUCCESS &&
        completion.opcode == IBV_WC_RECV_RDMA_WITH_IMM) {
      status.Update(PostReceive(completion.wr_id));
    }
  }
  return status;
}

uint64_t QueuePairs::CountNewPackets() const {
  uint64_t total = 0;
  for (const Owned<mrc_qp>& qp : qps_) {
    std::array<mrc_ext_counter, 64> counters{};
    mrc_ext_query_counters(device_->context.get(), qp.get(), counters.data(),
                           counters.size());
    for (const auto& [name, value] : counters) {
      if (absl::NullSafeStringView(name) == "packets_sent") total += value;
      if (absl::NullSafeStringView(name) == "retransmits") total -= value;
    }
  }
  return total;
}

std::string QueuePairs::Failure() const {
  char cause[512] = "";
  for (const Owned<mrc_qp>& qp : qps_) {
    if (mrc_ext_qp_error(qp.get(), cause, sizeof cause) > 0) break;
  }
  return cause;
}

}  // namespace mrc::nccl
