// The udp device that needs no configuration but the names of its interfaces.

#ifndef MRC_CONFIG_INTERFACE_DEVICE_H_
#define MRC_CONFIG_INTERFACE_DEVICE_H_

#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "config/device_config.h"

namespace mrc {

// Whether Linux could give an interface this name.
bool IsInterfaceName(absl::string_view name);

// The settings with which a udp device of so many planes starts.
TransportSettings UdpDefaults(int planes);

// The device on `list`, such as "eth0,eth1", which is its name too. The
// interfaces must exist.
absl::StatusOr<DeviceConfig> DeviceOnInterfaces(const std::string& list);

}  // namespace mrc

#endif  // MRC_CONFIG_INTERFACE_DEVICE_H_
