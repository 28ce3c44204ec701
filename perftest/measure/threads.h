// Plays a round on the threads that --threads asks for.

#ifndef MRC_PERFTEST_MEASURE_THREADS_H_
#define MRC_PERFTEST_MEASURE_THREADS_H_

#include <vector>

#include "absl/status/status.h"
#include "measure/run.h"

namespace mrc::perf {

// The sum over the threads, so far as they got.
struct Played {
  absl::Status status;  // The first failure, which stops them all.
  Tally tally;
  std::vector<Flow> flows;
};

// If the process has one CPU for each thread, each keeps to one.
Played PlayOnThreads(const Round& round);

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_MEASURE_THREADS_H_
