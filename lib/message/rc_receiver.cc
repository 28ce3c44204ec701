#include "message/rc_receiver.h"

#include <algorithm>
#include <bit>

#include "memory/placement.h"

namespace mrc::verbs {
namespace {

using Refusal = UpperLayer::Refusal;
using wire::Syndrome;

constexpr Refusal kNoCredit{Syndrome::kInvalidRequest,
                            "a Send named a receive that is not its own"};
constexpr Refusal kTooLong{Syndrome::kInvalidRequest,
                           "a Send was longer than the receive posted for it"};
constexpr Refusal kBadBuffer{
    Syndrome::kRemoteOperation,
    "a receive's buffer is not within a region of host memory that has the "
    "QP's protection domain and IBV_ACCESS_LOCAL_WRITE, or has been unmapped"};
constexpr Refusal kOverrun{
    Syndrome::kRemoteOperation,
    "too many WriteIMMs arrived with no receive posted; post receives sooner"};

}  // namespace

RcReceiver::RcReceiver(const TransportContext& context,
                       const QueueConfig& queues, uint32_t max_sges)
    : regions_(context.regions),
      guard_(context.guard),
      domain_(queues.domain),
      depth_(static_cast<int32_t>(queues.receive_depth)),
      max_sges_(max_sges),
      receives_(std::bit_ceil(queues.receive_depth)),
      sges_(receives_.size() * max_sges) {}

void RcReceiver::Restart(ReceiveNumber first) {
  posted_ = completed_ = first;
  early_.clear();
  completions_.clear();
  demand_ = {};
  answered_ = {};
  told_.reset();
}

PostResult RcReceiver::Post(const ReceiveRequest& request) {
  if (request.buffers.size() > max_sges_) return PostResult::kTooManySges;
  if (posted_ - completed_ == depth_) return PostResult::kQueueFull;
  const size_t slot = SlotOf(posted_);
  ++posted_;
  receives_[slot] = {request.id, static_cast<uint32_t>(request.buffers.size())};
  std::ranges::copy(request.buffers, sges_.data() + slot * max_sges_);
  if (!early_.empty()) {
    Complete(early_.front());
    early_.pop_front();
  }
  return PostResult::kOk;
}

std::span<const Sge> RcReceiver::BuffersOf(ReceiveNumber number) const {
  const size_t slot = SlotOf(number);
  return {sges_.data() + slot * max_sges_, receives_[slot].sge_count};
}

const Refusal* RcReceiver::CheckFit(ReceiveNumber number, uint64_t size) {
  if (number < completed_ || number - completed_ >= posted_ - completed_) {
    return &kNoCredit;
  }
  if (size <= TotalLength(BuffersOf(number))) return nullptr;
  receives_[SlotOf(number)].failure = WorkStatus::kLocalLength;
  return &kTooLong;
}

const Refusal* RcReceiver::Scatter(SendAddress address,
                                   std::span<const uint8_t> payload) {
  uint32_t offset = address.offset;
  if (const Refusal* refusal =
          CheckFit(address.receive, offset + payload.size())) {
    return refusal;
  }
  for (const Sge& sge : BuffersOf(address.receive)) {
    if (offset >= sge.length) {
      offset -= sge.length;
      continue;
    }
    const uint64_t to = sge.address + offset;
    const size_t part = std::min<size_t>(sge.length - offset, payload.size());
    const Region* region = regions_.Find(sge.key, domain_, to, part);
    if (region == nullptr || !region->local_write || region->late ||
        !guard_.Run(region->At(to), part,
                    [&] { Place(region->At(to), payload.data(), part); })) {
      receives_[SlotOf(address.receive)].failure = WorkStatus::kLocalProtection;
      return &kBadBuffer;
    }
    payload = payload.subspan(part);
    offset = 0;
    if (payload.empty()) break;
  }
  return nullptr;
}

const Refusal* RcReceiver::OnSend(SendAddress address, Completion completion) {
  if (address.receive != completed_) return &kNoCredit;
  if (const Refusal* refusal = CheckFit(completed_, completion.byte_count)) {
    return refusal;
  }
  completion.operation =
      address.with_immediate ? Operation::kSendWithImmediate : Operation::kSend;
  Complete(completion);
  return nullptr;
}

const Refusal* RcReceiver::OnImmediate(const Completion& completion) {
  if (posted_ != completed_) {
    Complete(completion);
  } else if (early_.size() < kMaxEarlyImmediates) {
    early_.push_back(completion);
  } else {
    return &kOverrun;
  }
  return nullptr;
}

void RcReceiver::Complete(Completion completion) {
  completion.id = receives_[SlotOf(completed_)].id;
  completion.is_receive = true;
  completions_.push_back(completion);
  ++completed_;
}

bool RcReceiver::OwesGrant() const {
  if (demand_.query != answered_) return true;
  // A sender of immediates asks for nothing, as it may be talking to any MRC
  // device. It is told of credit only when it has to be slowed.
  if (!told_ && early_.size() > size_t{kImmediateLead}) return true;
  // From one origin, since an old `wanted` may be half the range away.
  const ReceiveNumber told = told_.value_or(ReceiveNumber());
  const int32_t wanted = demand_.wanted - told;
  return wanted > 0 && wanted <= posted_ - told;
}

void RcReceiver::FillGrant(Note::Grant& grant) {
  told_ = grant.posted = posted_;
  answered_ = grant.answer = demand_.query;
}

void RcReceiver::Flush(Qpn qpn) {
  early_.clear();
  while (posted_ != completed_) {
    Complete({.qpn = qpn,
              .status = receives_[SlotOf(completed_)].failure,
              .operation = Operation::kSend});
  }
}

void RcReceiver::TakeCompletions(std::vector<Completion>& out) {
  out.insert(out.end(), completions_.begin(), completions_.end());
  completions_.clear();
}

}  // namespace mrc::verbs
