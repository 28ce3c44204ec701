#include "api/qp_post.h"

#include <arpa/inet.h>

#include <algorithm>

#include "api/entry_point.h"
#include "base/error.h"
#include "wire/headers.h"

namespace mrc::api {

std::string NameOf(ibv_wr_opcode opcode) {
  static constexpr const char* kNames[] = {"RDMA_WRITE",
                                           "RDMA_WRITE_WITH_IMM",
                                           "SEND",
                                           "SEND_WITH_IMM",
                                           "RDMA_READ",
                                           "ATOMIC_CMP_AND_SWP",
                                           "ATOMIC_FETCH_AND_ADD",
                                           "LOCAL_INV",
                                           "BIND_MW",
                                           "SEND_WITH_INV",
                                           "TSO",
                                           "DRIVER1",
                                           nullptr,
                                           nullptr,
                                           "FLUSH",
                                           "ATOMIC_WRITE"};
  const auto index = static_cast<size_t>(opcode);
  return index < std::size(kNames) && kNames[index] != nullptr
             ? absl::StrCat("IBV_WR_", kNames[index])
             : absl::StrCat("opcode ", index);
}

absl::Status BadSges(const char* limit, uint32_t most, int count) {
  return static_cast<uint32_t>(count) > most
             ? Error(EINVAL, "num_sge must be 0 to ", limit, ", ", most)
             : Error(EINVAL, "sg_list is NULL, but num_sge is not 0");
}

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
      return BadSges("the QP's max_send_sge", cap_.max_send_sge, -1);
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
  const bool with_immediate = wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM ||
                              wr.opcode == IBV_WR_SEND_WITH_IMM;
  if (with_immediate && !sends_immediates_.load(std::memory_order_relaxed)) {
    return Error(EINVAL, "a Write with Immediate needs a max_wimm above 0");
  }
  absl::Status status =
      CheckSges(wr, "the QP's max_send_sge", cap_.max_send_sge);
  if (!status.ok()) return status;
  request = {
      .id = wr.wr_id,
      .source = SgesOf(wr),
      .remote_address = wr.wr.rdma.remote_addr,
      .rkey = wr.wr.rdma.rkey,
      .immediate = with_immediate ? ntohl(wr.imm_data) : 0,
      .with_immediate = with_immediate,
      .signaled = signal_all_ || (wr.send_flags & IBV_SEND_SIGNALED) != 0,
      .solicited = (wr.send_flags & IBV_SEND_SOLICITED) != 0,
      // As on a NIC, what has no data to send ignores the flag.
      .inline_data =
          (wr.send_flags & IBV_SEND_INLINE) != 0 &&
          (wr.opcode < IBV_WR_RDMA_READ || wr.opcode == IBV_WR_SEND_WITH_INV),
  };
  const auto is_null = [](const Sge& sge) {
    return sge.address == 0 && sge.length != 0;
  };
  if (request.inline_data && std::ranges::any_of(request.source, is_null)) {
    return Error(EINVAL, "the address of inline data is NULL");
  }
  return status;
}

absl::Status QpBase::Post(ibv_send_wr*& next) const {
  return PostList(
      *this, next, &DeviceQp::PostSend,
      [&](const ibv_send_wr& wr, SendRequest& request) {
        if (wr.opcode == IBV_WR_RDMA_WRITE ||
            wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
          return Convert(wr, request);
        return Error(EINVAL, NameOf(wr.opcode),
                     " is not in mrc.h, which has only IBV_WR_RDMA_WRITE and "
                     "IBV_WR_RDMA_WRITE_WITH_IMM; use a QP of ibv_create_qp");
      });
}

// Without Sends a scatter list is never written, so it is not looked at.
absl::Status QpBase::Post(ibv_recv_wr*& next) const {
  return PostList(*this, next, &DeviceQp::PostReceive,
                  [](const ibv_recv_wr& wr, ReceiveRequest& request) {
                    request = {.id = wr.wr_id};
                    return absl::OkStatus();
                  });
}

}  // namespace mrc::api
