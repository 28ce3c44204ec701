#include "config/config_file.h"

#include <cerrno>
#include <climits>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/error.h"
#include "config/config_table.h"
#include "config/device_table.h"
#include "config/interface_device.h"
#include "config/quote.h"

namespace mrc {
namespace {

constexpr int kVersion = 1;
constexpr size_t kMaxDevices = 256;

absl::StatusOr<std::vector<DeviceConfig>> ReadFile(const std::string& path) {
  absl::StatusOr<ConfigTable> file = ConfigTable::Load(path);
  if (!file.ok()) return file.status();
  if (file->Integer("version", 1, INT_MAX) > kVersion) {
    file->Refuse("version",
                 absl::StrCat("this libmrc (" MRC_VERSION ") reads version ",
                              kVersion, "; install a newer libmrc"));
  }
  std::vector<ConfigTable> tables = file->Tables("device");
  file->RefuseUnknownKeys();
  if (tables.empty()) {
    file->Refuse("device", "add a [[device]] table, or unset MRC_CONFIG");
  }

  std::vector<DeviceConfig> devices;
  for (ConfigTable& table : tables) {
    if (devices.size() == kMaxDevices) {
      table.Refuse("name", absl::StrCat("list at most ", kMaxDevices,
                                        " devices in one file"));
      break;
    }
    DeviceConfig device = ReadDevice(table, devices.size());
    for (const DeviceConfig& earlier : devices) {
      if (earlier.name != device.name) continue;
      table.Refuse("name", absl::StrCat("an earlier device is also named ",
                                        device.name, "; rename one"));
    }
    devices.push_back(std::move(device));
  }
  if (!file->status().ok()) return file->status();
  return devices;
}

absl::StatusOr<DeviceConfig> Choose(const std::vector<DeviceConfig>& devices,
                                    const Environment& environment) {
  std::vector<std::string> names;
  for (const DeviceConfig& device : devices) {
    if (device.name == environment.device) return device;
    names.push_back(device.name);
  }
  absl::StatusOr<DeviceConfig> device = DeviceOnInterfaces(environment.device);
  if (device.ok()) return device;
  return Error(ENODEV, Quote(environment.device),
               " (MRC_DEVICE, or a tool's -d): no such device, and ",
               device.status().message(), "; ",
               environment.config_path.empty()
                   ? "without MRC_CONFIG there is only "
                   : environment.config_path + " has ",
               absl::StrJoin(names, ", "),
               "; name a device, or network interfaces such as eth0,eth1, or "
               "RoCE NICs such as mlx5_0");
}

}  // namespace

absl::StatusOr<std::vector<DeviceConfig>> LoadDevices(
    const Environment& environment) {
  absl::StatusOr<std::vector<DeviceConfig>> devices =
      environment.config_path.empty() ? std::vector<DeviceConfig>(1)
                                      : ReadFile(environment.config_path);
  if (!devices.ok()) return devices;
  if (!environment.device.empty()) {
    absl::StatusOr<DeviceConfig> chosen = Choose(*devices, environment);
    if (!chosen.ok()) return chosen.status();
    *devices = {*std::move(chosen)};
  }
  for (DeviceConfig& device : *devices) {
    device.transport.strict = environment.strict;
    device.engines = environment.engines.value_or(device.engines);
  }
  return devices;
}

}  // namespace mrc
