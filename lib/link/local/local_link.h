// The local link: processes of one machine, joined by shared-memory rings.

#ifndef MRC_LINK_LOCAL_LOCAL_LINK_H_
#define MRC_LINK_LOCAL_LOCAL_LINK_H_

#include <memory>

#include "absl/status/statusor.h"
#include "config/device_config.h"
#include "engine/link.h"

namespace mrc {

// The links deliver each frame to the host that its destination MAC names, so
// fabric::Forward must have seen it first. They take no absent payloads.
absl::StatusOr<std::unique_ptr<Attachment>> AttachLocal(
    const DeviceConfig& config, const Environment& environment);

}  // namespace mrc

#endif  // MRC_LINK_LOCAL_LOCAL_LINK_H_
