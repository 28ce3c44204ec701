// Reads the TOML file of devices.

#ifndef MRC_CONFIG_CONFIG_FILE_H_
#define MRC_CONFIG_CONFIG_FILE_H_

#include <vector>

#include "absl/status/statusor.h"
#include "config/device_config.h"

namespace mrc {

// The devices of MRC_CONFIG, or the default one. If MRC_DEVICE is set: only the
// one that it names, or else a udp device on the interfaces that it lists.
// MRC_STRICT is applied to each. An error names the file, the line and the
// remedy.
absl::StatusOr<std::vector<DeviceConfig>> LoadDevices(
    const Environment& environment);

}  // namespace mrc

#endif  // MRC_CONFIG_CONFIG_FILE_H_
