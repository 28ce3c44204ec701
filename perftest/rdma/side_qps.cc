#include "rdma/side_qps.h"

#include "rdma/qp_setup.h"

namespace mrc::perf {
namespace {

// The least, so that every plane can carry it.
constexpr uint32_t kSideMtu = 256;

}  // namespace

absl::StatusOr<SideQps> SideQps::Create(const Device& device, size_t count) {
  const Library& library = device.library();
  SideQps side(device);
  side.cq_ = {library.mrc_create_cq(device.context(),
                                    static_cast<int>(2 * kDepth * count),
                                    nullptr, nullptr, 0),
              {library.mrc_destroy_cq}};
  if (side.cq_ == nullptr) return library.CallError("mrc_create_cq");
  while (side.qps_.size() < count) {
    mrc_qp_init_attr init = {};
    init.cap.max_send_wr = init.cap.max_recv_wr = kDepth;
    init.cap.max_send_sge = init.cap.max_recv_sge = 1;
    init.pd = device.domain();
    init.send_cq = init.recv_cq = side.cq_.get();
    side.qps_.push_back({library.mrc_create_qp(device.context(), &init),
                         {library.mrc_destroy_qp}});
    mrc_qp* qp = side.qps_.back().get();
    if (qp == nullptr) return library.CallError("mrc_create_qp");
    if (library.mrc_get_qpn(qp, &side.numbers_.emplace_back()) != 0) {
      return library.CallError("mrc_get_qpn");
    }
  }
  return side;
}

absl::Status SideQps::Connect(size_t qp, const Parameters& test, const Gid& own,
                              const Gid& peer, uint32_t peer_qpn) {
  // Both ends are this library.
  Card card = Card::Of(device_->limits());
  card.gid = peer;
  return QpSetup{*device_, test, own, card, nullptr, kSideMtu, 0}.Apply(
      qps_[qp].get(), peer_qpn);
}

absl::Status SideQps::PostSend(size_t qp, ibv_send_wr request) {
  const Library& library = device_->library();
  request.wr_id = qp;
  request.send_flags = IBV_SEND_SIGNALED;
  ibv_send_wr* refused = nullptr;
  const int code = library.mrc_post_send(qps_[qp].get(), &request, &refused);
  return code == 0 ? absl::OkStatus()
                   : library.CallError("mrc_post_send", code);
}

absl::Status SideQps::PostReceive(size_t qp) {
  const Library& library = device_->library();
  ibv_recv_wr request = {};
  request.wr_id = qp;
  ibv_recv_wr* refused = nullptr;
  return library.mrc_post_recv(qps_[qp].get(), &request, &refused) == 0
             ? absl::OkStatus()
             : library.CallError("mrc_post_recv");
}

std::optional<ibv_wc> SideQps::Poll() {
  ibv_wc completion = {};
  if (device_->library().mrc_poll_cq(cq_.get(), 1, &completion) != 1) return {};
  return completion;
}

}  // namespace mrc::perf
