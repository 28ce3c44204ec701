#include "api/cq_base.h"

#include <arpa/inet.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <span>

#include "api/verbs_objects.h"
#include "base/uninitialized.h"

namespace mrc::api {
namespace {

constexpr size_t kPollBatch = 64;

ibv_wc_status ToVerbs(WorkStatus status) {
  switch (status) {
    case WorkStatus::kSuccess:
      return IBV_WC_SUCCESS;
    case WorkStatus::kFlushed:
      return IBV_WC_WR_FLUSH_ERR;
    case WorkStatus::kLocalProtection:
      return IBV_WC_LOC_PROT_ERR;
    case WorkStatus::kRetryExceeded:
      return IBV_WC_RETRY_EXC_ERR;
    case WorkStatus::kRemoteInvalidRequest:
      return IBV_WC_REM_INV_REQ_ERR;
    case WorkStatus::kRemoteAccess:
      return IBV_WC_REM_ACCESS_ERR;
    case WorkStatus::kRemoteOperation:
      return IBV_WC_REM_OP_ERR;
    case WorkStatus::kLocalLength:
      return IBV_WC_LOC_LEN_ERR;
    case WorkStatus::kReceiverNotReady:
      return IBV_WC_RNR_RETRY_EXC_ERR;
    case WorkStatus::kWindowBind:
      return IBV_WC_MW_BIND_ERR;
  }
  return IBV_WC_GENERAL_ERR;
}

ibv_wc_opcode OpcodeOf(const Completion& completion) {
  static constexpr ibv_wc_opcode kOfOperation[] = {
      IBV_WC_RDMA_WRITE, IBV_WC_SEND,      IBV_WC_SEND,
      IBV_WC_SEND,       IBV_WC_RDMA_READ, IBV_WC_COMP_SWAP,
      IBV_WC_FETCH_ADD,  IBV_WC_BIND_MW,   IBV_WC_LOCAL_INV};
  static_assert(std::size(kOfOperation) ==
                static_cast<size_t>(Operation::kNote));
  if (!completion.is_receive)
    return kOfOperation[static_cast<size_t>(completion.operation)];
  return completion.operation == Operation::kWrite ? IBV_WC_RECV_RDMA_WITH_IMM
                                                   : IBV_WC_RECV;
}

// In place, as a copy would have to wait for these stores.
void ToWorkCompletion(const Completion& completion, ibv_wc& wc) {
  std::memset(&wc, 0, sizeof wc);
  wc.wr_id = completion.id;
  wc.status = ToVerbs(completion.status);
  wc.opcode = OpcodeOf(completion);
  wc.byte_len = completion.byte_count;
  wc.qp_num = completion.qpn.value();
  if (!completion.is_receive || completion.status != WorkStatus::kSuccess)
    return;
  if (completion.operation == Operation::kSendWithInvalidate) {
    wc.invalidated_rkey = completion.immediate;
    wc.wc_flags = IBV_WC_WITH_INV;
  } else if (completion.operation != Operation::kSend) {
    wc.imm_data = htonl(completion.immediate);
    wc.wc_flags = IBV_WC_WITH_IMM;
  }
  wc.src_qp = completion.source.value();
  if (wc.src_qp == 0) return;
  wc.wc_flags |= IBV_WC_GRH;
  // As from a ConnectX. UCX reads the GRH by it.
  wc.sl = completion.by_ipv4 ? 2 : 1;
}

size_t PollInBatches(Device& device, CompletionQueue& queue,
                     std::span<ibv_wc> out) {
  Uninitialized<Completion, kPollBatch> room;
  const std::span batch = room.span();
  size_t total = 0;
  while (total < out.size()) {
    const size_t wanted = std::min(batch.size(), out.size() - total);
    const size_t got = device.Poll(queue, {batch.data(), wanted});
    for (size_t i = 0; i < got; ++i) ToWorkCompletion(batch[i], out[total++]);
    if (got < wanted) break;
  }
  return total;
}

}  // namespace

absl::Status CqBase::Check(const Owner& owner, int64_t entries,
                           const ChannelBase* channel, int64_t vector) {
  if (entries < 1 || entries > kMaxCqEntries) {
    return Error(EINVAL, "cqe is ", entries, "; it must be 1 to ",
                 kMaxCqEntries);
  }
  if (const int engines = owner.device().config().engines;
      vector < 0 || vector >= engines) {
    return Error(EINVAL, "comp_vector is ", vector, "; it must be below ",
                 engines, ", the number of engines");
  }
  if (channel != nullptr && channel->owner() != &owner) {
    return Error(EINVAL, "channel belongs to another context");
  }
  return absl::OkStatus();
}

CqBase::CqBase(Owner& owner, int entries, ChannelBase* channel, int vector)
    : owner_(&owner),
      channel_(channel),
      vector_(vector),
      queue_(entries, {.notify =
                           [this, channel] {
                             if (channel != nullptr) {
                               channel->events().Push({.source = this});
                             }
                           },
                       .overflow =
                           [this] {
                             overflowed_ = true;
                             owner_->Raise(*this, IBV_EVENT_CQ_ERR);
                           }}) {
  if (vector != 0) owner.chooses_engines = true;
}

CqBase::~CqBase() {
  if (channel_.get() != nullptr) channel_->events().Discard(*this);
  owner_->events().Discard(*this);
  AwaitAcknowledgements();
}

absl::StatusOr<int> CqBase::Poll(int most, ibv_wc* wc) {
  if (most == 0) return 0;
  if (most < 0) return Error(EINVAL, "num_entries is negative");
  if (wc == nullptr) return Error(EINVAL, "wc is NULL");
  // Read first, so that all that the queue took is delivered before this is.
  const bool overflowed = overflowed_;
  const size_t count =
      PollInBatches(owner_->device(), queue_, {wc, static_cast<size_t>(most)});
  if (count == 0 && overflowed) {
    return Error(EOVERFLOW,
                 "the CQ overflowed and lost completions; give it an entry "
                 "for each request that can be outstanding");
  }
  return static_cast<int>(count);
}

}  // namespace mrc::api
