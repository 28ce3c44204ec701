#include "fuzz/watched_qp.h"

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace mrc::fuzz {
namespace {

void RequirePlaced(const WatchedQp::Write& write) {
  if (write.size == 0) return;
  MRC_REQUIRE(write.valid);
  MRC_REQUIRE(!write.target->registered() ||
              write.target->HasPattern(write.offset, write.size));
}

}  // namespace

WatchedQp::WatchedQp(sim::Host& host, const QueueConfig& queues,
                     uint32_t cq_size)
    : host_(host),
      queues_(queues),
      send_cq_(cq_size,
               {.notify = {}, .overflow = [&] { overflowed_ = true; }}),
      receive_cq_(cq_size,
                  {.notify = {}, .overflow = [&] { overflowed_ = true; }}),
      qp_(engine().qps().Create(queues, {&send_cq_, &receive_cq_}).value()) {}

Engine& WatchedQp::engine() const {
  host_.Wake();
  return host_.core().engine();
}

void WatchedQp::Advance(const ConnectConfig& connect, const SendConfig& send) {
  const QpState before = qp_->state();
  // In this order, only the call that is due can succeed.
  MRC_REQUIRE(engine().qps().StartSending(*qp_, send).ok() ==
              (before == QpState::kConnected));
  MRC_REQUIRE(engine().qps().Connect(*qp_, connect).ok() ==
              (before == QpState::kInit));
  MRC_REQUIRE(engine().qps().Init(*qp_).ok() == (before == QpState::kReset));
  MRC_REQUIRE((qp_->state() == before) == (before >= QpState::kSending));
  if (before != QpState::kInit) return;
  peer_qpn_ = connect.peer_qpn;
  cack_ = connect.first_psn - 1;
  if (first_psn_) ++highest_generation_;
  reuses_psns_ =
      std::exchange(first_psn_, connect.first_psn) == connect.first_psn;
}

void WatchedQp::Reset() {
  engine().qps().Reset(*qp_);
  open_sends_.clear();
  open_receives_.clear();
  last_immediate_ = 0;
  send_failed_ = false;
}

void WatchedQp::AllowRemoteWrite(bool allow) {
  qp_->AllowRemoteWrite(allow);
  writes_allowed_ = allow;
}

void WatchedQp::PostSend(SendRequest request, const Write& write) {
  request.immediate = request.id = next_id_++;
  const bool fits = request.source.size() <= queues_.max_sges &&
                    (!request.inline_data || write.size <= queues_.max_inline);
  const bool allowed = fits && qp_->state() >= QpState::kSending &&
                       qp_->requests_held() < queues_.send_depth;
  MRC_REQUIRE((engine().qps().PostSend(*qp_, request) == PostResult::kOk) ==
              allowed);
  if (!allowed) return;
  writes_[request.id] = write;
  open_sends_.push_back(request.id);
}

void WatchedQp::PostReceive() {
  if (engine().qps().PostReceive(*qp_, {next_id_}) == PostResult::kOk) {
    open_receives_.push_back(next_id_++);
  } else {
    MRC_REQUIRE(qp_->state() == QpState::kReset ||
                open_receives_.size() >= queues_.receive_depth);
  }
}

void WatchedQp::Poll(const WatchedQp* peer) {
  Completion completion;
  while (send_cq_.Pop({&completion, 1}) != 0) {
    OnSendCompletion(completion, peer != nullptr);
  }
  while (receive_cq_.Pop({&completion, 1}) != 0) {
    OnReceiveCompletion(completion, peer);
  }
  MRC_REQUIRE(qp_->error().empty() == (qp_->state() != QpState::kError));
  if (peer != nullptr && peer->queues_.ordered_placement) {
    CheckOrderOfPlacement();
  }
}

void WatchedQp::OnSendCompletion(const Completion& completion, bool trusted) {
  MRC_REQUIRE(completion.qpn == qp_->qpn() && !completion.is_receive);
  const bool success = completion.status == WorkStatus::kSuccess;
  for (uint64_t id = 0; id != completion.id; open_sends_.pop_front()) {
    MRC_REQUIRE(!open_sends_.empty());
    id = open_sends_.front();
    const Write& write = writes_.at(id);
    const bool silent = id != completion.id;
    MRC_REQUIRE(silent ? !write.signaled : write.signaled || !success);
    if (!silent && !success) continue;
    MRC_REQUIRE(!send_failed_);
    if (trusted) RequirePlaced(write);
  }
  if (success) {
    MRC_REQUIRE(completion.byte_count == writes_.at(completion.id).size);
    ++successes_;
  } else {
    MRC_REQUIRE(qp_->state() == QpState::kError);
    MRC_REQUIRE(!send_failed_ || completion.status == WorkStatus::kFlushed);
    send_failed_ = true;
  }
}

void WatchedQp::OnReceiveCompletion(const Completion& completion,
                                    const WatchedQp* peer) {
  MRC_REQUIRE(completion.qpn == qp_->qpn() && completion.is_receive);
  MRC_REQUIRE(!open_receives_.empty() &&
              open_receives_.front() == completion.id);
  open_receives_.pop_front();
  if (completion.status != WorkStatus::kSuccess) {
    return MRC_REQUIRE(completion.status == WorkStatus::kFlushed &&
                       qp_->state() == QpState::kError);
  }
  if (peer == nullptr) return;
  MRC_REQUIRE(completion.immediate > last_immediate_ &&
              peer->writes_.contains(completion.immediate));
  last_immediate_ = completion.immediate;
  const Write& write = peer->writes_.at(completion.immediate);
  MRC_REQUIRE(completion.byte_count == write.size);
  RequirePlaced(write);
}

// Among the oldest requests, one whose end has been placed is whole, and so are
// those before it.
void WatchedQp::CheckOrderOfPlacement() const {
  bool later_one_placed = false;
  for (size_t i = std::min<size_t>(open_sends_.size(), 4); i-- != 0;) {
    const Write& write = writes_.at(open_sends_[i]);
    if (write.size == 0 || !write.valid || !write.target->registered() ||
        write.target->kind() == WatchedRegion::kRelaxed) {
      continue;
    }
    later_one_placed |=
        !write.target->overlapping() &&
        write.target->HasPattern(write.offset + write.size - 1, 1);
    if (later_one_placed) RequirePlaced(write);
  }
}

bool WatchedQp::IsQuiet() const {
  if (qp_->requests_held() != 0) return false;
  return overflowed_ ||
         ((qp_->state() != QpState::kError || open_receives_.empty()) &&
          std::ranges::none_of(open_sends_, [&](uint64_t id) {
            return writes_.at(id).signaled;
          }));
}

void WatchedQp::Print() const {
  std::string line =
      absl::StrCat("state ", static_cast<int>(qp_->state()), ", ",
                   qp_->requests_held(), " requests held. ", qp_->error());
  std::vector<NamedCounter> counters;
  AppendNamed(qp_->counters(), counters);
  for (const auto& [name, value] : counters) {
    if (value != 0) absl::StrAppend(&line, " ", name, "=", value);
  }
  std::fprintf(stderr, "%s\n", line.c_str());
}

bool WatchedQp::MayPlace(Psn psn) const {
  // The window, and as much again for what has arrived since the last SACK.
  constexpr int kFurthest = 2 * kMaxMpr * wire::kMprUnit;
  const QpState state = qp_->state();
  return (state == QpState::kConnected || state == QpState::kSending) &&
         writes_allowed_ && psn > cack_ && psn - cack_ <= kFurthest;
}

}  // namespace mrc::fuzz
