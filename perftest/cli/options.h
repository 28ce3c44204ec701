// The command line.

#ifndef MRC_PERFTEST_CLI_OPTIONS_H_
#define MRC_PERFTEST_CLI_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "launcher/job.h"
#include "parameters.h"
#include "rdma/choice.h"
#include "report/format.h"
#include "report/thresholds.h"

namespace mrc::perf {

// What a server lets one client ask for. 0 for no more than Parameters::Check.
struct Limits {
  double seconds = 0;
  uint64_t buffer_bytes = 0;
  uint64_t threads = 0;
};

struct Options {
  Role role() const {
    if (job) return Role::kRank;
    return self || !host.empty() ? Role::kClient : Role::kServer;
  }

  bool help = false;
  bool version = false;

  Parameters test;
  Thresholds thresholds;
  // Those given that only a client can choose, as " -s -n".
  std::string client_flags;

  std::string host;  // Of the server, or of rank 0.
  uint16_t port = 18515;
  bool self = false;
  double peer_timeout = 60;
  std::optional<Job> job;

  bool persistent = false;
  Limits limits;

  DeviceChoice device;
  Format format;
};

// Also reads the launcher's variables.
absl::StatusOr<Options> ParseOptions(int argc, char** argv);

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_CLI_OPTIONS_H_
