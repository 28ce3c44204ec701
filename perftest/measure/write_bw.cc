// Streams messages to some partners, and takes them from some.
//
// Plain Writes send one buffer over and over. With immediates, message n has n
// as its own, and the receiver makes room for another with a credit: an empty
// Write with Immediate. Verified, message n also goes to slot n % slots, which
// the receiver checks first.

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <bit>
#include <deque>
#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "measure/pacer.h"
#include "measure/run.h"

namespace mrc::perf {
namespace {

// Set in the immediate of a credit, whose other bits count messages.
constexpr uint32_t kCreditBit = 1U << 31;

constexpr uint32_t kMaxBatch = 64;
// The transport stands still while payloads are filled or checked.
constexpr uint32_t kMaxPayloadBytesPerTurn = 128 << 10;

class Stream {
 public:
  explicit Stream(Run& run);
  absl::Status Drive();

 private:
  struct Lane {
    uint64_t limit = 0;  // Of messages to post.
    uint64_t posted = 0;
    uint64_t completed = 0;
    uint64_t credited = 0;
    uint32_t unsignalled = 0;
    uint32_t partner = 0;
    bool queued = false;

    uint64_t received = 0;
    uint32_t receives_owed = 0;
    uint32_t credits_owed = 0;
    uint32_t credit_writes = 0;
  };

  absl::Status Turn();
  void StopPosting();
  void Abort();
  uint64_t PostSize(const Lane& lane, uint64_t allowance = UINT64_MAX) const;
  void QueueIfReady(uint32_t qp);
  absl::Status PostBatch();
  uint16_t Signal(Lane& lane, bool ends_post) const;
  absl::Status OnCompletion(const ibv_wc& completion);
  absl::Status OnMessage(uint32_t qp, uint32_t immediate, uint32_t size);
  absl::Status Settle(uint32_t qp);
  bool AllSent() const;
  bool AllReceived() const;
  uint64_t Offset(uint64_t message) const {
    return verify_ ? message % window_ * Parameters::SlotBytes(run_.size) : 0;
  }

  Run& run_;
  const bool verify_;
  const bool immediates_;
  const uint32_t window_;
  const uint32_t batch_;
  // A post has this many messages, unless it is a QP's last.
  const uint32_t least_post_;
  const uint32_t most_post_;
  std::optional<Pacer> pacer_;
  Instant deadline_;
  Instant now_;

  std::vector<Lane> lanes_;     // For each QP. Other threads' stay idle.
  std::deque<uint32_t> ready_;  // QPs with room, which take turns.
  std::vector<Write> writes_;
  std::array<ibv_wc, kMaxBatch> completions_ = {};

  // Over all QPs.
  uint64_t posted_ = 0;
  uint64_t credited_ = 0;
  uint64_t credit_writes_ = 0;
};

Stream::Stream(Run& run)
    : run_(run),
      verify_(run.test.verify),
      immediates_(run.test.Immediates()),
      window_(run.test.Window(run.size)),
      batch_(verify_
                 ? std::clamp(kMaxPayloadBytesPerTurn / run.size, 1U, kMaxBatch)
                 : kMaxBatch),
      least_post_(
          std::clamp(static_cast<uint32_t>(run.test.post_list), 1U, window_)),
      most_post_(run.test.post_list > 0 ? least_post_ : batch_),
      deadline_(run.deadline),
      now_(run.start),
      writes_(most_post_) {
  if (const double rate = run.test.MessageRateLimit(run.size); rate > 0) {
    pacer_.emplace(rate, least_post_, run.start);
  }
  const Endpoint& endpoint = run.endpoint;
  for (uint32_t qp = 0; qp < endpoint.qp_count(); ++qp) {
    const uint32_t partner = endpoint.PartnerOf(qp);
    const bool sends = endpoint.ThreadOf(qp) == run.thread &&
                       endpoint.partners()[partner].is_target;
    lanes_.push_back(
        {.limit = sends ? run.MessagesPerQp() : 0, .partner = partner});
  }
  // Each rank starts with another partner, or all would pick the same one.
  const size_t first = endpoint.rank() * run.test.QpsToEachPartner();
  for (size_t i = 0; i < lanes_.size(); ++i) {
    QueueIfReady(static_cast<uint32_t>((first + i) % lanes_.size()));
  }
}

absl::Status Stream::Drive() {
  absl::Status status;
  while (status.ok() && !AllSent()) status = Turn();
  if (!status.ok()) {
    Abort();
    return status;
  }
  run_.monitor.OnSent(run_);
  while (status.ok() && !AllReceived()) status = Turn();
  return status;
}

bool Stream::AllSent() const {
  return ready_.empty() && run_.sent_messages == posted_ &&
         (!immediates_ || credited_ == posted_);
}

// A sender waits for its last credit, so nothing is still to be checked.
bool Stream::AllReceived() const {
  return run_.monitor.all_sent() && credit_writes_ == 0;
}

absl::Status Stream::Turn() {
  // As perftest does, it makes short posts in a row before it polls.
  for (uint32_t posts = std::max(batch_ / most_post_, 1U);
       posts != 0 && !ready_.empty(); --posts) {
    if (absl::Status status = PostBatch(); !status.ok()) return status;
  }
  std::span<ibv_wc> completions(completions_.data(), batch_);
  if (absl::Status status = run_.endpoint.Poll(run_.thread, completions);
      !status.ok()) {
    return status;
  }
  now_ = Now();
  if (now_ >= deadline_) StopPosting();

  const uint64_t before = run_.sent_messages;
  for (const ibv_wc& completion : completions) {
    if (absl::Status status = OnCompletion(completion); !status.ok()) {
      return status;
    }
  }
  if (run_.sent_messages != before) {
    run_.meter.OnCompletions(run_.sent_messages - before, now_);
  }
  if (immediates_) {
    for (const ibv_wc& completion : completions) {
      const uint32_t qp = std::bit_cast<WorkId>(completion.wr_id).qp;
      if (absl::Status status = Settle(qp); !status.ok()) return status;
    }
  }
  return run_.monitor.OnTurn(now_, run_);
}

// Unsignalled messages need one more, whose completion stands for them.
void Stream::StopPosting() {
  deadline_ = kNever;
  for (uint32_t qp = 0; qp < lanes_.size(); ++qp) {
    Lane& lane = lanes_[qp];
    lane.limit = lane.posted + (lane.unsignalled > 0 ? 1 : 0);
    QueueIfReady(qp);
  }
}

void Stream::Abort() {
  const Instant now = Now();
  run_.meter.OnAbort(now);
  if (run_.partner_meters.empty()) return;
  for (const Lane& lane : lanes_) {
    if (lane.completed < lane.limit)
      run_.partner_meters[lane.partner].OnAbort(now);
  }
}

uint64_t Stream::PostSize(const Lane& lane, uint64_t allowance) const {
  const uint64_t done =
      immediates_ ? std::min(lane.completed, lane.credited) : lane.completed;
  const uint64_t left = lane.limit - lane.posted;
  const uint64_t size = std::min(
      {done + window_ - lane.posted, left, allowance, uint64_t{most_post_}});
  return size >= least_post_ || size == left ? size : 0;
}

void Stream::QueueIfReady(uint32_t qp) {
  Lane& lane = lanes_[qp];
  if (lane.queued || PostSize(lane) == 0) return;
  lane.queued = true;
  ready_.push_back(qp);
}

absl::Status Stream::PostBatch() {
  const uint32_t qp = ready_.front();
  Lane& lane = lanes_[qp];
  const std::span writes(
      writes_.data(),
      PostSize(lane, pacer_ ? pacer_->Allowance(now_) : UINT64_MAX));
  // Held back by the pacer, it keeps its turn.
  if (writes.empty() && lane.posted < lane.limit) return absl::OkStatus();
  ready_.pop_front();
  lane.queued = false;
  if (writes.empty()) return absl::OkStatus();

  for (Write& write : writes) {
    const uint64_t number = lane.posted++;
    const uint64_t offset = Offset(number);
    const uint16_t count = Signal(lane, &write == &writes.back());
    run_.endpoint.Prepare(write, {qp, WorkId::Kind::kMessage, count}, offset,
                          run_.size);
    if (!immediates_) continue;
    write.SetImmediate(static_cast<uint32_t>(number) & ~kCreditBit);
    if (!verify_) continue;
    absl::Status status =
        run_.Fill(qp, number, run_.endpoint.SendRing(qp) + offset);
    if (!status.ok()) return status;
  }
  if (pacer_) pacer_->Spend(writes.size());
  posted_ += writes.size();
  QueueIfReady(qp);
  return run_.endpoint.Post(qp, writes);
}

// The messages for which the one just counted is to complete. Besides every
// -Q th, one that no further post could follow does so.
uint16_t Stream::Signal(Lane& lane, bool ends_post) const {
  ++lane.unsignalled;
  const bool signalled =
      lane.unsignalled == run_.test.signal_period ||
      lane.posted == lane.limit ||
      (ends_post && lane.unsignalled + least_post_ > window_);
  return signalled ? static_cast<uint16_t>(std::exchange(lane.unsignalled, 0))
                   : 0;
}

absl::Status Stream::OnCompletion(const ibv_wc& completion) {
  const auto [qp, kind, count] = std::bit_cast<WorkId>(completion.wr_id);
  Lane& lane = lanes_[qp];
  switch (kind) {
    case WorkId::Kind::kMessage:
      lane.completed += count;
      run_.sent_messages += count;
      if (!run_.partner_meters.empty()) {
        run_.partner_meters[lane.partner].OnCompletions(count, now_);
      }
      break;
    case WorkId::Kind::kCredit:
      --lane.credit_writes;
      --credit_writes_;
      break;
    case WorkId::Kind::kReceive:
      ++lane.receives_owed;
      const uint32_t immediate = ntohl(completion.imm_data);
      if ((immediate & kCreditBit) == 0) {
        return OnMessage(qp, immediate, completion.byte_len);
      }
      lane.credited += immediate & ~kCreditBit;
      credited_ += immediate & ~kCreditBit;
      if (lane.credited > lane.posted) {
        return run_.VerificationError(qp, "a credit arrived twice");
      }
  }
  QueueIfReady(qp);
  return absl::OkStatus();
}

absl::Status Stream::OnMessage(uint32_t qp, uint32_t immediate, uint32_t size) {
  Lane& lane = lanes_[qp];
  const uint64_t number = lane.received++;
  if (immediate != (static_cast<uint32_t>(number) & ~kCreditBit) ||
      size != run_.size) {
    return run_.VerificationError(
        qp, absl::StrCat("expected message ", number, " of ", run_.size,
                         " bytes, and got ", immediate, " of ", size));
  }
  ++lane.credits_owed;
  if (!verify_) return absl::OkStatus();
  return run_.Verify(qp, number,
                     run_.endpoint.ReceiveRing(qp) + Offset(number));
}

// Receives go back first, so that whatever a credit lets in finds one.
absl::Status Stream::Settle(uint32_t qp) {
  Lane& lane = lanes_[qp];
  absl::Status status =
      run_.endpoint.PostReceives(qp, std::exchange(lane.receives_owed, 0));
  if (!status.ok() || lane.credits_owed == 0 ||
      lane.credit_writes == Endpoint::kMaxCreditWrites) {
    return status;
  }
  Write& credit = writes_[0];
  run_.endpoint.Prepare(credit, {qp, WorkId::Kind::kCredit}, 0, 0);
  credit.SetImmediate(kCreditBit | std::exchange(lane.credits_owed, 0));
  ++lane.credit_writes;
  ++credit_writes_;
  return run_.endpoint.Post(qp, {&credit, 1});
}

}  // namespace

absl::Status RunWriteBw(Run& run) { return Stream(run).Drive(); }

}  // namespace mrc::perf
