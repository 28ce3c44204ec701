// Everything that a run reports.

#ifndef MRC_PERFTEST_REPORT_RESULTS_H_
#define MRC_PERFTEST_REPORT_RESULTS_H_

#include <cstdint>
#include <deque>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "measure/tally.h"
#include "parameters.h"
#include "rdma/network_state.h"
#include "report/format.h"

namespace mrc::perf {

enum class Role : uint8_t { kClient, kServer, kRank };

// A tally in the units of the report.
struct Rates {
  Rates(const Tally& tally, uint32_t size, const Format& format);

  double peak;
  double average;
  double worst;
  double millions_per_second;
};

// All ranks' figures for one round.
struct Row {
  // Requires a flow.
  const Flow& Slowest() const;

  uint32_t size = 0;
  Tally tally{};
  std::vector<Flow> flows{};  // Only at rank 0 of a launched job.
  double cpu_percent = 0;     // Of this end's machine.
};

// What this end sent between two looks at the planes.
struct Interval {
  struct Plane {
    double bytes_per_second;
    const char* state;
    bool usable;
  };

  double end_seconds;  // From opening the device, as the times of faults are.
  std::vector<Plane> planes;
  uint64_t paths_usable;
};

struct RankState {
  std::string host;
  std::string device{};
  NetworkState network{};
};

struct Results {
  // The oldest make way, so that a run of any length fits in memory.
  const Row& AddRow(Row row);
  // "rank 1 (its host) to rank 3 (its host)".
  std::string NameOf(const Flow& flow) const;

  absl::Status status;
  Role role = Role::kClient;
  Parameters test;
  std::string device;
  uint32_t engines = 0;  // 0 if not known.
  uint32_t mtu = 0;
  std::deque<Row> rows;
  // Over every row so far, for the stalls and the verified bytes.
  Tally total;
  std::deque<Interval> intervals;
  // This end's, or at rank 0 of a launched job the sum of all.
  NetworkState network;
  std::vector<RankState> ranks;  // Only at the client, and at rank 0.
};

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_REPORT_RESULTS_H_
