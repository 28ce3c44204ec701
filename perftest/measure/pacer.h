// Holds a sender to --rate_limit.

#ifndef MRC_PERFTEST_MEASURE_PACER_H_
#define MRC_PERFTEST_MEASURE_PACER_H_

#include <algorithm>
#include <cstdint>

#include "clock.h"

namespace mrc::perf {

class Pacer {
 public:
  // `rate` is in messages a second. One post may need `burst` of them.
  Pacer(double rate, uint64_t burst, Instant start)
      : rate_(std::min(rate, kMostRate)),
        most_(static_cast<double>(burst) + rate_ * kCatchUpSeconds),
        last_(start) {}

  // The messages that may be started now.
  uint64_t Allowance(Instant now) {
    earned_ = std::min(most_, earned_ + rate_ * ToSeconds(now - last_));
    last_ = now;
    return static_cast<uint64_t>(earned_);
  }
  void Spend(uint64_t messages) { earned_ -= static_cast<double>(messages); }

 private:
  // As good as no limit, and an allowance still fits an integer.
  static constexpr double kMostRate = 1e15;
  // Makes up for a pause of the machine, but not for an outage.
  static constexpr double kCatchUpSeconds = 0.02;

  double rate_;
  double most_;
  Instant last_;
  double earned_ = 0;
};

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_MEASURE_PACER_H_
