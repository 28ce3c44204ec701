// The stored policies of a device.

#ifndef MRC_CTL_POLICIES_H_
#define MRC_CTL_POLICIES_H_

#include <map>
#include <optional>

#include "ctl/selection.h"

namespace mrc::ctl {

// By the host that each is for, or none for all hosts.
using Policies = std::map<std::optional<int>, control::Policy>;

// Those that bear on a command: the one for all hosts, and on the local link
// that of --host, or else of every host.
absl::StatusOr<Policies> ReadPolicies(const Selection& selection);

}  // namespace mrc::ctl

#endif  // MRC_CTL_POLICIES_H_
