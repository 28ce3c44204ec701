#include "message/rc_layer.h"

#include <algorithm>
#include <utility>

#include "transport/qp.h"

namespace mrc::verbs {
namespace {

constexpr uint32_t kMaxNotesInFlight = 4;

constexpr UpperLayer::Refusal kBadNote{
    wire::Syndrome::kRemoteAccess, "a Write to the mailbox was not one note"};

// InfiniBand's scale: 1 is 10 us, every second code doubles it, and 0
// follows 31.
std::chrono::microseconds RnrTimer(uint8_t code) {
  code %= 32;
  if (code == 1) return 10us;
  if (code == 0) code = 32;
  return (code % 2 == 0 ? 10us : 15us) * (1 << code / 2);
}

}  // namespace

RcLayer::RcLayer(uint32_t key, const QueueConfig& queues,
                 uint32_t max_receive_sges, ReceiveNumber first)
    : UpperLayer(key),
      queues_(queues),
      max_receive_sges_(max_receive_sges),
      first_(first) {}

QueueConfig RcLayer::QueuesBelow() const {
  QueueConfig below = queues_;
  below.send_depth += kMaxNotesInFlight;
  below.receive_depth = 0;
  below.max_inline = std::max<uint32_t>(below.max_inline, Note::kSize);
  below.ordered_placement = true;
  return below;
}

void RcLayer::SetRnr(uint8_t rnr_retry, uint8_t min_rnr_timer) {
  rnr_retry_ = std::min<int>(rnr_retry, RcCredit::kEndlessRetries);
  min_rnr_timer_ = min_rnr_timer;
}

void RcLayer::Start(Qp& qp) {
  qp_ = &qp;
  if (!receiver_) receiver_.emplace(qp.context(), queues_, max_receive_sges_);
  receiver_->Restart(first_);
  credit_ = RcCredit(first_);
  reply_wait_ = {};
  waiting_.reset();
  demand_sent_ = {};
  notes_below_ = 0;
  failure_.reset();
  room_ = queues_.send_depth;
}

uint32_t RcLayer::RequestsBelow() const {
  return qp_->requests_held() - notes_below_;
}

uint64_t RcLayer::BytesReceived() const {
  return qp_->counters()[QpCounter::kBytesReceived];
}

Instant RcLayer::deadline() const {
  return std::min(credit_.deadline(), reply_wait_.deadline());
}

void RcLayer::UpdateRoom() {
  room_.store(queues_.send_depth - RequestsBelow() - RequestsWaiting(),
              std::memory_order_relaxed);
}

PostResult RcLayer::PostSend(const SendRequest& request) {
  const PostResult result = SendQueue::Check(request, queues_);
  if (result != PostResult::kOk) return result;
  if (room() == 0) return PostResult::kQueueFull;
  reply_wait_.OnPost(room() == queues_.send_depth && receiver_->empty() &&
                         request.operation == Operation::kWrite &&
                         !request.with_immediate,
                     BytesReceived());
  if (RequestsWaiting() == 0 && credit_.Allows(request)) {
    qp_->Enqueue(credit_.Spend(request));
  } else {
    if (!waiting_) waiting_.emplace(queues_);
    waiting_->Post(request);
  }
  UpdateRoom();
  return PostResult::kOk;
}

const UpperLayer::Refusal* RcLayer::Place(uint32_t rkey, uint64_t address,
                                          std::span<const uint8_t> payload) {
  if (rkey == key()) {
    return receiver_->Scatter(SendAddress::Unpack(address), payload);
  }
  if (address != 0 || payload.size() != Note::kSize) return &kBadNote;
  const Note note = Note::Unpack(payload.first<Note::kSize>());
  receiver_->OnDemand(note.demand);
  credit_.OnGrant(note.grant);
  return nullptr;
}

const UpperLayer::Refusal* RcLayer::OnImmediate(uint32_t rkey, uint64_t address,
                                                const Completion& completion) {
  if (rkey == kMailboxKey) return &kBadNote;
  return rkey == key()
             ? receiver_->OnSend(SendAddress::Unpack(address), completion)
             : receiver_->OnImmediate(completion);
}

void RcLayer::Settle(std::vector<Completion>& sends,
                     std::vector<Completion>& receives) {
  if (notes_below_ != 0) RemoveNotes(sends);
  if (qp_->state() != QpState::kError) Release(sends);
  if (qp_->state() == QpState::kError) {
    reply_wait_.Cancel();
    Flush(sends);
  } else {
    SendNote();
    // An RC QP with nothing to send does not notice that its peer has gone.
    if (notes_below_ != 0 && RequestsBelow() + RequestsWaiting() == 0) {
      qp_->ForgiveSilence();
    }
  }
  reply_wait_.Filter(sends, BytesReceived(), qp_->context().now);
  receiver_->TakeCompletions(receives);
  UpdateRoom();
}

void RcLayer::RemoveNotes(std::vector<Completion>& sends) {
  notes_below_ -= std::erase_if(sends, [&](const Completion& completion) {
    if (completion.operation != Operation::kInternal) return false;
    if (completion.status == WorkStatus::kRemoteAccess) {
      qp_->context().logger.Log(
          LogLevel::kError,
          "the peer has no mailbox: Sends, and waiting for a receive, need a "
          "QP of libmrc-verbs at both ends");
      failure_ = WorkStatus::kRemoteInvalidRequest;
    } else if (completion.status != WorkStatus::kSuccess &&
               completion.status != WorkStatus::kFlushed) {
      failure_ = completion.status;
    }
    return true;
  });
}

// Passes down the waiting requests that now have credit.
void RcLayer::Release(std::vector<Completion>& sends) {
  while (RequestsWaiting() != 0) {
    Sge scratch;
    const uint32_t oldest = waiting_->first_open();
    const SendRequest request = waiting_->AsPosted(oldest, scratch);
    if (!credit_.Allows(request)) {
      if (!credit_.Await(request, rnr_retry_, qp_->context().now) &&
          RequestsBelow() == 0) {
        qp_->Fail("rnr_retry is used up: the peer has posted no receive");
        qp_->context().logger.Log(LogLevel::kError, qp_->error());
        failure_ = WorkStatus::kReceiverNotReady;
      }
      return;
    }
    qp_->Enqueue(credit_.Spend(request));
    // Its completion will come from below.
    (*waiting_)[oldest].signaled = false;
    waiting_->Finish(WorkStatus::kSuccess);
    waiting_->Retire(qp_->qpn(), 0, sends);
  }
}

void RcLayer::SendNote() {
  if ((credit_.demand() == demand_sent_ && !receiver_->OwesGrant()) ||
      notes_below_ == kMaxNotesInFlight || !qp_->CanSend()) {
    return;
  }
  demand_sent_ = credit_.demand();
  Note note{demand_sent_, {}};
  note.grant.key = key();
  note.grant.rnr_timer = RnrTimer(min_rnr_timer_);
  receiver_->FillGrant(note.grant);
  const auto bytes = note.Pack();
  const Sge source{reinterpret_cast<uintptr_t>(bytes.data()), Note::kSize};
  qp_->Enqueue({.source = {&source, 1},
                .rkey = kMailboxKey,
                .signaled = true,
                .inline_data = true,
                .operation = Operation::kInternal});
  ++notes_below_;
}

void RcLayer::Flush(std::vector<Completion>& sends) {
  receiver_->Flush(qp_->qpn());
  // The older requests complete first.
  if (RequestsBelow() == 0 && waiting_) {
    waiting_->FlushOpen();
    waiting_->Retire(qp_->qpn(), 0, sends);
  }
  if (!failure_) return;
  const auto first =
      std::ranges::find(sends, WorkStatus::kFlushed, &Completion::status);
  if (first != sends.end()) {
    first->status = *failure_;
  } else if (RequestsBelow() == 0) {
    qp_->Raise(QpEvent::kFatal);
  } else {
    return;
  }
  failure_.reset();
}

}  // namespace mrc::verbs
