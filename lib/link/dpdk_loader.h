// Loads the dpdk link, so that only programs that use it pull in DPDK.

#ifndef MRC_LINK_DPDK_LOADER_H_
#define MRC_LINK_DPDK_LOADER_H_

#include <memory>

#include "absl/status/statusor.h"
#include "config/device_config.h"
#include "engine/link.h"

namespace mrc {

// The module stays loaded for good: DPDK cannot be started twice.
absl::StatusOr<std::unique_ptr<Attachment>> LoadAndAttachDpdk(
    const DeviceConfig& config, const Logger& logger);

}  // namespace mrc

#endif  // MRC_LINK_DPDK_LOADER_H_
