#include "message/reply_wait.h"

#include <algorithm>
#include <utility>

namespace mrc::message {
namespace {

constexpr int kMaxBackOff = 1023;

}  // namespace

void ReplyWait::OnPost(bool alone, uint64_t received) {
  const uint64_t reply = received - std::exchange(received_at_post_, received);
  const bool in_turn = std::exchange(was_alone_, alone) && alone && !held_;
  expected_ = in_turn && turns_to_skip_ == 0 ? reply : 0;
  if (turns_to_skip_ > 0) --turns_to_skip_;
}

void ReplyWait::Filter(std::vector<Completion>& sends, uint64_t received,
                       Instant now) {
  if (!held_) {
    if (expected_ == 0 || sends.size() != 1) return;
    held_ = sends.front();
    sends.clear();
    held_since_ = now;
    give_up_ = now + kPatience;
  }
  if (std::exchange(heard_, received) != received) {
    give_up_ = std::min(now + kPatience, held_since_ + kLongest);
  }
  const bool answered = received - received_at_post_ >= expected_;
  if (!answered && now < give_up_) return;

  sends.insert(sends.begin(), *held_);
  held_.reset();
  expected_ = 0;
  back_off_ = answered ? 0 : std::min(2 * back_off_ + 1, kMaxBackOff);
  turns_to_skip_ = back_off_ / 4;
}

}  // namespace mrc::message
