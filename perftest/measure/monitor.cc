#include "measure/monitor.h"

#include <sched.h>

#include <algorithm>

#include "clock.h"
#include "measure/run.h"

namespace mrc::perf {
namespace {

constexpr Duration kProgressPeriod = 250ms;
// The oldest make way, so that a run of any length fits in memory.
constexpr size_t kMaxIntervals = 100000;

// A check costs more for each connection, and the hub is a sender too.
Duration CheckPeriod(const Group& group) {
  constexpr int kRanksPerMillisecond = 32;
  return 1ms *
         (1 + (group.is_hub() ? group.own().ranks / kRanksPerMillisecond : 0));
}

}  // namespace

Monitor::Monitor(const Endpoint& endpoint, Group& group, TextReport& text,
                 Results& results, Duration plane_interval, bool crowded)
    : endpoint_(endpoint),
      group_(group),
      text_(text),
      results_(results),
      check_period_(CheckPeriod(group)),
      plane_interval_(plane_interval),
      crowded_(crowded),
      next_progress_(Now() + kProgressPeriod),
      last_sample_(Now()) {
  if (plane_interval > 0ns) {
    next_sample_ = endpoint.device().opened() + plane_interval;
  }
}

void Monitor::BeginRound(uint32_t threads) {
  phase_ = Phase::kSending;
  threads_sending_ = threads;
  abandoned_ = false;
}

absl::Status Monitor::OnTurn(Instant now, const Run& run) {
  if (crowded_) sched_yield();
  if (abandoned_.load(std::memory_order_relaxed)) return absl::CancelledError();
  if (run.thread != 0 || now < next_check_) return absl::OkStatus();
  return Check(now, run);
}

void Monitor::OnSent(const Run& run) {
  --threads_sending_;
  if (run.thread == 0) ArriveIfSent();
}

void Monitor::ArriveIfSent() {
  if (phase_ != Phase::kSending || threads_sending_ != 0) return;
  phase_ = Phase::kSent;
  group_.Arrive();
}

absl::Status Monitor::Check(Instant now, const Run& run) {
  next_check_ = now + check_period_;
  if (now >= next_sample_) SamplePlanes(now);
  if (now >= next_progress_) ShowProgress(now, run);
  ArriveIfSent();
  absl::Status status = group_.Poll();
  if (status.ok() && phase_ == Phase::kSent && group_.Released()) {
    phase_ = Phase::kAllSent;
  }
  return status;
}

void Monitor::SamplePlanes(Instant now) {
  // Keeps to multiples of the interval, so that lines match the faults' times.
  const Duration age = now - endpoint_.device().opened();
  next_sample_ = now + plane_interval_ - age % plane_interval_;
  if (now - last_sample_ < plane_interval_ / 2) return;
  const double seconds = ToSeconds(now - std::exchange(last_sample_, now));

  const NetworkState network = QueryNetwork(endpoint_);
  Interval interval = {ToSeconds(age), {}, network.paths_usable};
  plane_bytes_.resize(network.planes.size());
  for (size_t i = 0; i < plane_bytes_.size(); ++i) {
    const PlaneState& plane = network.planes[i];
    const uint64_t bytes =
        plane.tx_bytes - std::exchange(plane_bytes_[i], plane.tx_bytes);
    interval.planes.push_back(
        {static_cast<double>(bytes) / seconds, plane.Name(), plane.IsUsable()});
  }
  text_.PrintInterval(interval);
  if (results_.intervals.size() == kMaxIntervals)
    results_.intervals.pop_front();
  results_.intervals.push_back(std::move(interval));
}

void Monitor::ShowProgress(Instant now, const Run& run) {
  next_progress_ = now + kProgressPeriod;
  const Parameters& test = run.test;
  if (test.seconds > 0) {
    text_.ShowProgress(
        run.size, std::min(1.0, ToSeconds(now - run.start) / test.seconds));
  } else if (run.meter.messages() > 0) {
    const auto targets =
        std::ranges::count_if(endpoint_.partners(), &Partner::is_target);
    text_.ShowProgress(run.size, static_cast<double>(run.meter.messages()) /
                                     static_cast<double>(test.iterations *
                                                         test.qps * targets));
  }
}

}  // namespace mrc::perf
