// Probes a host's links with packets that are source-routed back to it.

#ifndef MRC_CTL_MAP_MAPPER_H_
#define MRC_CTL_MAP_MAPPER_H_

#include <vector>

#include "ctl/map/survey.h"
#include "ctl/probe_origin.h"

namespace mrc::ctl {

class Mapper {
 public:
  static constexpr Duration kDefaultPeriod = 4ms;
  // Fewer cannot tell the kinds of fault apart.
  static constexpr int kLeastRounds = 32;

  explicit Mapper(ProbeOrigin origin, Duration period = kDefaultPeriod);

  // The counts of these rounds alone, each of which probes every loop. Up to
  // three lost ones at the end are left for the next call, since they may begin
  // an outage. EOPNOTSUPP without SRv6.
  absl::StatusOr<Survey> Probe(int rounds);

 private:
  struct Track {
    Loop loop;
    uint64_t silent_rounds = 0;
  };

  // Sent on `port`, with the uSIDs of the loop's plane.
  control::Probe ProbeOf(const Loop& loop, int port,
                         control::Probe::Kind kind) const;
  absl::Status FindCrossedPorts(Survey& survey) const;

  ProbeOrigin origin_;
  control::ProbePlan plan_;  // Two probes for each track.
  std::vector<Track> tracks_;
};

}  // namespace mrc::ctl

#endif  // MRC_CTL_MAP_MAPPER_H_
