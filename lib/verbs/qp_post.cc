// Turns the work requests of verbs into messages.

#include "api/qp_post.h"

#include "transport/send_queue.h"
#include "verbs/address_handle.h"
#include "verbs/qp.h"
#include "verbs/regions.h"

namespace mrc::verbs {

uint64_t OpcodesOf(ibv_qp_type type) {
  constexpr uint64_t kOfUd = 1 << IBV_WR_SEND | 1 << IBV_WR_SEND_WITH_IMM;
  constexpr uint64_t kOfUc =
      kOfUd | 1 << IBV_WR_RDMA_WRITE | 1 << IBV_WR_RDMA_WRITE_WITH_IMM |
      1 << IBV_WR_LOCAL_INV | 1 << IBV_WR_BIND_MW | 1 << IBV_WR_SEND_WITH_INV;
  constexpr uint64_t kOfRc = kOfUc | 1 << IBV_WR_RDMA_READ |
                             1 << IBV_WR_ATOMIC_CMP_AND_SWP |
                             1 << IBV_WR_ATOMIC_FETCH_AND_ADD;
  if (type == IBV_QPT_RC) return kOfRc;
  if (type == IBV_QPT_UC) return kOfUc;
  return type == IBV_QPT_UD ? kOfUd : 0;
}

absl::Status VerbsQp::Convert(const ibv_send_wr& wr,
                              message::Request& request) const {
  using enum Operation;
  static constexpr Operation kOfOpcode[] = {kWrite,       kWrite,
                                            kSend,        kSendWithImmediate,
                                            kRead,        kCompareAndSwap,
                                            kFetchAndAdd, kInvalidate,
                                            kBind,        kSendWithInvalidate};
  const auto opcode = static_cast<size_t>(wr.opcode);
  if (opcode >= std::size(kOfOpcode) ||
      (OpcodesOf(granted_.qp_type) >> opcode & 1) == 0) {
    return Error(EINVAL, "this type of QP does not take ",
                 api::NameOf(wr.opcode));
  }
  absl::Status status = QpBase::Convert(wr, request);
  if (!status.ok()) return status;
  request.operation = kOfOpcode[opcode];
  request.fence = (wr.send_flags & IBV_SEND_FENCE) != 0;
  std::construct_at(&request.more);
  switch (request.operation) {
    case kCompareAndSwap:
    case kFetchAndAdd:
      request.rkey = wr.wr.atomic.rkey;
      request.more =
          message::Operands{wr.wr.atomic.compare_add, wr.wr.atomic.swap};
      return status;
    case kInvalidate:
    case kSendWithInvalidate:
      request.immediate = wr.invalidate_rkey;
      return status;
    case kBind:
      return Bind(wr, request);
    default:
      return granted_.qp_type == IBV_QPT_UD ? Address(wr, request) : status;
  }
}

absl::Status VerbsQp::Address(const ibv_send_wr& wr,
                              message::Request& request) const {
  const auto* handle = static_cast<const AddressHandle*>(wr.wr.ud.ah);
  if (handle == nullptr || api::IsForeign(wr.wr.ud.ah) ||
      &handle->domain->device() != &owner()->device()) {
    return Error(EINVAL, "wr.ud.ah is NULL, or belongs to another device");
  }
  const uint32_t mtu = owner()->device().info().max_mtu;
  if (TotalLength(request.source) > mtu)
    return Error(EINVAL, "a datagram can have at most the port's active_mtu, ",
                 mtu, " bytes");
  auto& to = request.more.emplace<message::Destination>(handle->route);
  to.qpn = Qpn(wr.wr.ud.remote_qpn & Qpn::kMask);
  to.qkey = wr.wr.ud.remote_qkey;
  return absl::OkStatus();
}

absl::Status VerbsQp::Bind(const ibv_send_wr& wr,
                           message::Request& request) const {
  const auto& [window, key, info] = wr.bind_mw;
  if (window == nullptr || window->context != qp_base.context)
    return Error(EINVAL, "bind_mw.mw is NULL, or belongs to another context");
  if (info.length != 0 && (info.mr == nullptr || api::IsForeign(info.mr)))
    return Error(EINVAL, "bind_info.mr is NULL, or belongs to another device");
  // The program chooses only the low byte.
  request.rkey =
      (static_cast<const Window*>(window)->key & ~0xFFU) | (key & 0xFF);
  request.more = message::Binding{
      info.addr, info.length, info.length != 0 ? api::Ours(info.mr)->key() : 0,
      api::RightsOf(info.mw_access_flags),
      (info.mw_access_flags & IBV_ACCESS_ZERO_BASED) != 0};
  return absl::OkStatus();
}

absl::Status VerbsQp::Post(ibv_send_wr*& next) const {
  return api::PostList(*this, next, &DeviceQp::PostMessages,
                       [&](const ibv_send_wr& wr, message::Request& request) {
                         return Convert(wr, request);
                       });
}

absl::Status VerbsQp::Post(ibv_recv_wr*& next) const {
  if (srq_.get() != nullptr)
    return Error(EINVAL,
                 "the QP has a shared receive queue; use ibv_post_srq_recv");
  return api::PostList(*this, next, &DeviceQp::PostReceive,
                       [&](const ibv_recv_wr& wr, ReceiveRequest& request) {
                         request = {wr.wr_id, api::SgesOf(wr)};
                         return api::CheckSges(wr, "the QP's max_recv_sge",
                                               cap().max_recv_sge);
                       });
}

absl::Status VerbsQp::CheckSend(const ibv_send_wr& wr) const {
  message::Request request;
  const absl::Status status = Convert(wr, request);
  return status.ok() ? Refusal(SendQueue::Check(request, queue_config()))
                     : status;
}

}  // namespace mrc::verbs
