// The start of a session: the ranks agree on the test, open their devices and
// connect their QPs.

#ifndef MRC_PERFTEST_SETUP_H_
#define MRC_PERFTEST_SETUP_H_

#include <map>
#include <memory>

#include "absl/status/statusor.h"
#include "cli/options.h"
#include "peers/group.h"
#include "rdma/endpoint.h"
#include "report/results.h"
#include "report/text_report.h"

namespace mrc::perf {

// What one end brings to a test.
struct Session {
  const Options& options;
  const Library& library;
  Group& group;
  TextReport& text;
  Results& results;
  // If given, it serves in place of the one that `options` choose.
  const Device* open_device = nullptr;
};

struct Connection {
  std::unique_ptr<Device> device;  // Null if the session brings one.
  std::unique_ptr<Endpoint> endpoint;
  // Call Group::DropStandbys before they go.
  std::map<Rank, std::unique_ptr<Standby>> standbys;
  bool crowded = false;  // See IsCrowded.
};

// The hub opens its device before the others do. They replace `results.test`
// with the hub's.
absl::Status SetUp(const Session& session, Connection& connection);

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_SETUP_H_
