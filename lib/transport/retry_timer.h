// The caller's timeout and retry counts (7.4.2).

#ifndef MRC_TRANSPORT_RETRY_TIMER_H_
#define MRC_TRANSPORT_RETRY_TIMER_H_

#include <optional>
#include <utility>

#include "transport/qp_config.h"

namespace mrc {

// In strict mode it expires after each period, and each expiry or NACK uses up
// a retry. Otherwise recovery does not wait for it, and it expires only once:
// when there has been no progress for as long as all the retries would take.
class RetryTimer {
 public:
  RetryTimer(const std::optional<RetryPolicy>& policy, bool strict);

  void OnProgress(Instant now) {
    last_progress_ = started_ = now;
    retries_ = expiries_ = 0;
    peer_gone_ = false;
  }
  // The peer can no longer answer, but its last replies may be on their way.
  void OnPeerGone(Instant now) {
    if (!std::exchange(peer_gone_, true)) {
      started_ = now;
    }
  }
  bool peer_gone() const { return peer_gone_; }
  // Time for which we were not running is not the peer's silence.
  void Postpone(Duration pause) { started_ += pause; }
  Duration budget() const { return budget_; }
  Instant last_progress() const { return last_progress_; }

  Instant deadline() const {
    const Duration wait = strict_      ? Period(expiries_)
                          : peer_gone_ ? kLastReplies
                                       : budget_;
    return wait == Duration::max() ? kNever : started_ + wait;
  }

  // Each returns false if the QP has run out of retries.
  bool OnExpiry(Instant now);
  bool OnNack(Instant now, bool of_oldest);

 private:
  static constexpr Duration kLastReplies = 100ms;

  Duration Period(int expiries) const;
  bool TakeRetry();

  RetryPolicy policy_;
  bool strict_;
  bool peer_gone_ = false;
  Duration budget_{};
  Instant last_progress_;
  Instant started_;
  int retries_ = 0;
  int expiries_ = 0;  // Only these lengthen the period (7.4.4).
};

}  // namespace mrc

#endif  // MRC_TRANSPORT_RETRY_TIMER_H_
