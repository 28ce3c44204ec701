// Starts DPDK from inside a library.

#ifndef MRC_LINK_DPDK_EAL_H_
#define MRC_LINK_DPDK_EAL_H_

#include "absl/status/status.h"
#include "config/device_config.h"

namespace mrc::dpdk {

// Starts the EAL, unless it runs already. DPDK allows one attempt in a process,
// so later calls share the first one's arguments and result.
absl::Status StartEal(const DpdkConfig& config);

}  // namespace mrc::dpdk

#endif  // MRC_LINK_DPDK_EAL_H_
