// Opens the link that a device's configuration names.

#ifndef MRC_LINK_ATTACH_H_
#define MRC_LINK_ATTACH_H_

#include <memory>

#include "absl/status/statusor.h"
#include "config/device_config.h"
#include "engine/link.h"

namespace mrc {

// The links include the emulated switches, the faults and the capture that
// `environment` asks for. The faults' times count from the moment that this
// returns. `clock` must outlive the result.
absl::StatusOr<std::unique_ptr<Attachment>> Attach(
    const DeviceConfig& config, const Environment& environment,
    const Clock& clock);

}  // namespace mrc

#endif  // MRC_LINK_ATTACH_H_
