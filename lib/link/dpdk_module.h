// The entry point of libmrc-link-dpdk.so, which is loaded only when configured.

#ifndef MRC_LINK_DPDK_MODULE_H_
#define MRC_LINK_DPDK_MODULE_H_

#include <memory>

#include "absl/status/statusor.h"
#include "base/log.h"
#include "config/device_config.h"
#include "engine/link.h"

// C linkage gives dlsym a plain name. The types are C++, so the module must
// come from the same build as its caller.
extern "C" void MrcAttachDpdk(
    const mrc::DeviceConfig& config, const mrc::Logger& logger,
    absl::StatusOr<std::unique_ptr<mrc::Attachment>>* result);

#endif  // MRC_LINK_DPDK_MODULE_H_
