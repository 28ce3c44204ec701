// The packet link: the exact wire format on the kernel's Ethernet interfaces.

#ifndef MRC_LINK_PACKET_ATTACHMENT_H_
#define MRC_LINK_PACKET_ATTACHMENT_H_

#include <memory>

#include "absl/status/statusor.h"
#include "config/device_config.h"
#include "engine/link.h"

namespace mrc::packet {

// The device stays in the calling thread's network namespace.
absl::StatusOr<std::unique_ptr<Attachment>> Attach(const DeviceConfig& config,
                                                   const Logger& logger);

}  // namespace mrc::packet

#endif  // MRC_LINK_PACKET_ATTACHMENT_H_
