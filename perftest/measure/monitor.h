// What a run attends to about once a millisecond: interrupts, the control
// connections, the planes' rates and the progress line. Thread 0 does all
// that, and the others learn from it when the round is over.

#ifndef MRC_PERFTEST_MEASURE_MONITOR_H_
#define MRC_PERFTEST_MEASURE_MONITOR_H_

#include <atomic>
#include <cstdint>
#include <vector>

#include "absl/status/status.h"
#include "peers/group.h"
#include "rdma/endpoint.h"
#include "report/results.h"
#include "report/text_report.h"

namespace mrc::perf {

struct Run;

class Monitor {
 public:
  // Adds to `results.intervals`, unless `plane_interval` is 0. A `crowded` rank
  // gives up its CPU at every turn, or the ranks that it waits for would wait
  // for the end of a time slice.
  Monitor(const Endpoint& endpoint, Group& group, TextReport& text,
          Results& results, Duration plane_interval, bool crowded);

  // Before the threads start.
  void BeginRound(uint32_t threads);
  // For each turn of a run's loop. An error ends the run.
  absl::Status OnTurn(Instant now, const Run& run);

  // The messages that this thread starts have all completed.
  void OnSent(const Run& run);
  // Whether that holds for every thread of every rank.
  bool all_sent() const { return phase_ == Phase::kAllSent; }

  // Has the other threads' turns fail. True for the first caller in a round.
  bool Abandon() { return !abandoned_.exchange(true); }

  const Group& group() const { return group_; }

 private:
  enum class Phase : uint8_t { kSending, kSent, kAllSent };

  void ArriveIfSent();
  absl::Status Check(Instant now, const Run& run);
  void SamplePlanes(Instant now);
  void ShowProgress(Instant now, const Run& run);

  const Endpoint& endpoint_;
  Group& group_;
  TextReport& text_;
  Results& results_;
  const Duration check_period_;
  const Duration plane_interval_;
  const bool crowded_;

  std::atomic<Phase> phase_ = Phase::kSending;
  std::atomic<uint32_t> threads_sending_ = 0;
  std::atomic<bool> abandoned_ = false;

  // Thread 0's.
  Instant next_check_ = kLongAgo;
  Instant next_progress_;
  Instant last_sample_;
  Instant next_sample_ = kNever;
  std::vector<uint64_t> plane_bytes_;
};

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_MEASURE_MONITOR_H_
