#include "transport/retry_timer.h"

#include <algorithm>

namespace mrc {
namespace {

constexpr Duration kLongestPeriod = 1024ns * (1 << 24);
constexpr Duration kDefaultBudget = 10s;

}  // namespace

RetryTimer::RetryTimer(const std::optional<RetryPolicy>& policy, bool strict)
    : policy_(policy.value_or(RetryPolicy{})), strict_(strict) {
  if (!policy) {
    budget_ = kDefaultBudget;
  } else if (policy_.exponential >= RetryPolicy::kForever) {
    budget_ = Duration::max();
  } else {
    for (int i = 0; i <= policy_.linear + policy_.exponential; ++i) {
      budget_ += Period(i);
    }
    budget_ = std::max(budget_, policy_.least_budget);
  }
}

Duration RetryTimer::Period(int expiries) const {
  const int doublings = std::clamp(expiries - policy_.linear, 0, 24);
  return std::min(policy_.period * (int64_t{1} << doublings),
                  std::max(kLongestPeriod, policy_.period));
}

bool RetryTimer::TakeRetry() {
  if (retries_ == policy_.linear + policy_.exponential) {
    return policy_.exponential >= RetryPolicy::kForever;
  }
  ++retries_;
  return true;
}

bool RetryTimer::OnNack(Instant now, bool of_oldest) {
  if (!strict_) return true;
  // The resend gets one base period, whatever the back-off so far (7.4.4). But
  // later packets may be refused until an older one arrives, which only this
  // timer will resend, so their NACKs must not put it off.
  if (of_oldest) started_ = now + policy_.period - Period(expiries_);
  return TakeRetry();
}

bool RetryTimer::OnExpiry(Instant now) {
  started_ = now;
  expiries_ = std::min(expiries_ + 1, policy_.linear + policy_.exponential);
  return strict_ && TakeRetry();
}

}  // namespace mrc
