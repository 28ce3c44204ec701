// A host from which probes can be sent.

#ifndef MRC_CTL_PROBE_ORIGIN_H_
#define MRC_CTL_PROBE_ORIGIN_H_

#include <functional>
#include <optional>

#include "ctl/selection.h"

namespace mrc::ctl {

struct ProbeOrigin {
  int host() const { return settings.plan.HostOf(address); }

  TransportSettings settings;
  IpAddress address;
  // Blocks until the plan has run.
  std::function<absl::StatusOr<control::ProbeResults>(
      const control::ProbePlan&)>
      send;
};

// Opens the device, or goes through a process that has it where only that one
// can send. `host` is for the local link, in place of the selection's.
absl::StatusOr<ProbeOrigin> OpenProbeOrigin(
    const Selection& selection, std::optional<int> host = std::nullopt);

}  // namespace mrc::ctl

#endif  // MRC_CTL_PROBE_ORIGIN_H_
