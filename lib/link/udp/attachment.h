// Opens a device on the udp link.

#ifndef MRC_LINK_UDP_ATTACHMENT_H_
#define MRC_LINK_UDP_ATTACHMENT_H_

#include <memory>

#include "absl/status/statusor.h"
#include "config/device_config.h"
#include "engine/link.h"

namespace mrc::udp {

absl::StatusOr<std::unique_ptr<Attachment>> Attach(const DeviceConfig& config,
                                                   const Logger& logger);

}  // namespace mrc::udp

#endif  // MRC_LINK_UDP_ATTACHMENT_H_
