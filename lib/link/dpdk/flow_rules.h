// Brings a device's frames to an isolated port, and leaves the rest to the
// kernel.

#ifndef MRC_LINK_DPDK_FLOW_RULES_H_
#define MRC_LINK_DPDK_FLOW_RULES_H_

#include <cstdint>

#include "absl/status/status.h"
#include "config/device_config.h"
#include "link/dpdk/port.h"

namespace mrc::dpdk {

// The rules last until the port stops.
absl::Status AddFlowRules(const Port& port, const DeviceConfig& device,
                          uint16_t queue);

}  // namespace mrc::dpdk

#endif  // MRC_LINK_DPDK_FLOW_RULES_H_
