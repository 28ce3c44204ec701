// Reads one [[device]] table.

#ifndef MRC_CONFIG_DEVICE_TABLE_H_
#define MRC_CONFIG_DEVICE_TABLE_H_

#include <cstddef>

#include "config/config_table.h"
#include "config/device_config.h"

namespace mrc {

// `index` is its place in the file. The result holds only if the table's status
// is still OK.
DeviceConfig ReadDevice(ConfigTable& table, size_t index);

}  // namespace mrc

#endif  // MRC_CONFIG_DEVICE_TABLE_H_
