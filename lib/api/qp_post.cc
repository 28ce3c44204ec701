// Posts work requests. Nothing here allocates unless a request is wrong.

#include <arpa/inet.h>

#include <algorithm>
#include <cerrno>
#include <cstddef>
#include <optional>
#include <span>

#include "api/entry_point.h"
#include "api/qp_base.h"
#include "base/uninitialized.h"
#include "transport/send_queue.h"
#include "wire/headers.h"

namespace mrc::api {
namespace {

constexpr size_t kPostBatch = kMaxBatch;

// Scatter lists are passed on without a copy.
static_assert(sizeof(Sge) == sizeof(ibv_sge) &&
              offsetof(Sge, address) == offsetof(ibv_sge, addr) &&
              offsetof(Sge, length) == offsetof(ibv_sge, length) &&
              offsetof(Sge, key) == offsetof(ibv_sge, lkey));

std::optional<Operation> OperationOf(ibv_wr_opcode opcode) {
  switch (opcode) {
    case IBV_WR_RDMA_WRITE:
    case IBV_WR_RDMA_WRITE_WITH_IMM:
      return Operation::kWrite;
    case IBV_WR_SEND:
      return Operation::kSend;
    case IBV_WR_SEND_WITH_IMM:
      return Operation::kSendWithImmediate;
    default:
      return std::nullopt;
  }
}

absl::Status BadOpcode(ibv_wr_opcode opcode, bool takes_sends) {
  return Error(EINVAL, "opcode ", opcode, " is not in MRC, which has only ",
               takes_sends
                   ? "Writes and Sends, with or without an immediate"
                   : "IBV_WR_RDMA_WRITE and IBV_WR_RDMA_WRITE_WITH_IMM");
}

absl::Status NullList() {
  return Error(EINVAL, "sg_list is NULL, but num_sge is not 0");
}

}  // namespace

absl::Status QpBase::Refusal(PostResult result) const {
  switch (result) {
    case PostResult::kOk:
      break;
    case PostResult::kWrongState:
      return Error(EINVAL,
                   "the QP is not ready: a send needs RTS, and a receive INIT");
    case PostResult::kQueueFull:
      return QueueFull();
    case PostResult::kTooManySges:
      return Error(EINVAL, "num_sge must be 0 to the QP's max_send_sge, ",
                   cap_.max_send_sge);
    case PostResult::kMessageTooLong:
      return Error(EINVAL, "a message can have at most ", wire::kMaxMessageSize,
                   " bytes; split it");
    case PostResult::kInlineTooLong:
      return Error(EINVAL,
                   "the inline data is longer than the QP's max_inline_data, ",
                   cap_.max_inline_data);
  }
  return absl::OkStatus();
}

absl::Status QpBase::Convert(const ibv_send_wr& wr,
                             SendRequest& request) const {
  const std::optional<Operation> operation = OperationOf(wr.opcode);
  if (!operation || (operation != Operation::kWrite && layer_ == nullptr)) {
    return BadOpcode(wr.opcode, layer_ != nullptr);
  }
  const bool with_immediate = wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM ||
                              wr.opcode == IBV_WR_SEND_WITH_IMM;
  if (with_immediate && !sends_immediates_.load(std::memory_order_relaxed)) {
    return Error(EINVAL, "a Write with Immediate needs a max_wimm above 0");
  }
  const auto sges = static_cast<uint32_t>(wr.num_sge);
  if (sges > cap_.max_send_sge) {
    return Refusal(PostResult::kTooManySges);
  }
  if (sges > 0 && wr.sg_list == nullptr) return NullList();
  const bool inline_data = (wr.send_flags & IBV_SEND_INLINE) != 0;
  const auto is_null = [](const ibv_sge& sge) {
    return sge.addr == 0 && sge.length != 0;
  };
  if (inline_data && std::any_of(wr.sg_list, wr.sg_list + sges, is_null)) {
    return Error(EINVAL, "the address of inline data is NULL");
  }
  request = {
      .id = wr.wr_id,
      .source = {reinterpret_cast<const Sge*>(wr.sg_list), sges},
      .remote_address = wr.wr.rdma.remote_addr,
      .rkey = wr.wr.rdma.rkey,
      .immediate = with_immediate ? ntohl(wr.imm_data) : 0,
      .with_immediate = with_immediate,
      .signaled = signal_all_ || (wr.send_flags & IBV_SEND_SIGNALED) != 0,
      .solicited = (wr.send_flags & IBV_SEND_SOLICITED) != 0,
      .inline_data = inline_data,
      .operation = *operation,
  };
  return absl::OkStatus();
}

absl::Status QpBase::Convert(const ibv_recv_wr& wr,
                             ReceiveRequest& request) const {
  request = {.id = wr.wr_id};
  // Without Sends a scatter list is never written, so it is not looked at.
  if (layer_ == nullptr) return absl::OkStatus();
  const auto sges = static_cast<uint32_t>(wr.num_sge);
  if (sges > cap_.max_recv_sge) {
    return Error(EINVAL, "num_sge must be 0 to the QP's max_recv_sge, ",
                 cap_.max_recv_sge);
  }
  if (sges > 0 && wr.sg_list == nullptr) return NullList();
  request.buffers = {reinterpret_cast<const Sge*>(wr.sg_list), sges};
  return absl::OkStatus();
}

template <typename Request, typename WorkRequest>
absl::Status QpBase::PostList(
    WorkRequest*& next,
    DeviceQp::Posted (DeviceQp::*post)(std::span<const Request>)) const {
  Uninitialized<Request, kPostBatch> room;
  const std::span batch = room.span();
  absl::Status status;
  while (next != nullptr && status.ok()) {
    size_t count = 0;
    for (const WorkRequest* wr = next; wr != nullptr && count < batch.size();
         wr = wr->next) {
      status = Convert(*wr, batch[count]);
      if (!status.ok()) break;
      ++count;
    }
    if (count == 0) break;
    const DeviceQp::Posted posted = (*device_qp_.*post)({batch.data(), count});
    for (size_t i = 0; i < posted.count; ++i) next = next->next;
    if (posted.result != PostResult::kOk) return Refusal(posted.result);
  }
  return status;
}

absl::Status QpBase::Post(ibv_send_wr*& next) const {
  return PostList(next, &DeviceQp::PostSend);
}

absl::Status QpBase::Post(ibv_recv_wr*& next) const {
  return PostList(next, &DeviceQp::PostReceive);
}

absl::Status QpBase::CheckSend(const ibv_send_wr& wr) const {
  SendRequest request;
  const absl::Status status = Convert(wr, request);
  return status.ok() ? Refusal(SendQueue::Check(request, queue_config()))
                     : status;
}

}  // namespace mrc::api
