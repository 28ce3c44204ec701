#include "message/rc_credit.h"

#include <algorithm>
#include <cassert>

namespace mrc::verbs {
namespace {

// Credit comes unasked once it is wanted. Queries show whether the peer is
// still there, and whether it is really not ready.
constexpr Duration kQueryInterval = 50ms;
// Timers chosen for a NIC are shorter than a process may go unscheduled.
constexpr Duration kLeastPatience = 100ms;

bool IsSend(const SendRequest& request) {
  return request.operation != Operation::kWrite;
}

bool UsesReceive(const SendRequest& request) {
  return IsSend(request) || request.with_immediate;
}

int LeadOf(const SendRequest& request) {
  return IsSend(request) ? 0 : kImmediateLead;
}

}  // namespace

bool RcCredit::Allows(const SendRequest& request) const {
  if (!UsesReceive(request)) return true;
  return grant_ ? used_ < grant_->posted + LeadOf(request) : !IsSend(request);
}

SendRequest RcCredit::Spend(const SendRequest& request) {
  assert(Allows(request));
  SendRequest write = request;
  if (!UsesReceive(request)) return write;
  if (IsSend(request)) {
    write.rkey = grant_->key;
    write.remote_address = SendAddress{used_, request.with_immediate, 0}.Pack();
    write.with_immediate = true;
  }
  ++used_;
  wait_.reset();
  const int reserve = IsSend(request) ? reserve_ : -kImmediateLead / 2;
  if (grant_ && grant_->posted - used_ <= reserve) {
    demand_.wanted = grant_->posted + 1;
  }
  return write;
}

bool RcCredit::Await(const SendRequest& request, int retries, Instant now) {
  if (!wait_) {
    wait_ = {now, now + kQueryInterval};
    demand_.wanted = used_ + 1 - LeadOf(request);
    // Immediates may have taken the count too far from 0 for a receiver that
    // has yet to write a note to see `wanted` as new.
    if (!grant_) ++demand_.query;
  }
  if (now >= wait_->next_query) {
    wait_->next_query = now + kQueryInterval;
    ++demand_.query;
    if (grant_ && !wait_->last_chance && retries != kEndlessRetries &&
        now - wait_->start >=
            std::max<Duration>(kLeastPatience, retries * grant_->rnr_timer)) {
      wait_->last_chance = demand_.query;
    }
  }
  return !wait_->last_chance || grant_->answer < *wait_->last_chance;
}

void RcCredit::OnGrant(const Note::Grant& grant) {
  grant_ = grant;
  reserve_ = std::max(grant.posted - used_, 0) / 2;
}

}  // namespace mrc::verbs
