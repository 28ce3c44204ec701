#include "nccl/device_table.h"

#include <cerrno>
#include <mutex>
#include <utility>
#include <vector>

namespace mrc::nccl {
namespace {

struct Devices {
  std::mutex mutex;
  int users = 0;
  std::vector<SharedDevice> open;
};

// Never destroyed: NCCL's threads may outlive main.
Devices& TheDevices() {
  static auto* const devices = new Devices;
  return *devices;
}

}  // namespace

absl::Status HoldDevices() {
  Devices& devices = TheDevices();
  const std::lock_guard lock(devices.mutex);
  if (devices.users == 0) {
    const absl::StatusOr<Settings> settings = ReadSettings();
    if (!settings.ok()) return settings.status();
    auto opened = OpenDevices(*settings);
    if (!opened.ok()) return opened.status();
    devices.open = *std::move(opened);
  }
  ++devices.users;
  return absl::OkStatus();
}

void ReleaseDevices() {
  Devices& devices = TheDevices();
  const std::lock_guard lock(devices.mutex);
  if (devices.users > 0 && --devices.users == 0) devices.open.clear();
}

int DeviceCount() {
  const std::lock_guard lock(TheDevices().mutex);
  return static_cast<int>(TheDevices().open.size());
}

absl::StatusOr<SharedDevice> DeviceAt(int index) {
  Devices& devices = TheDevices();
  const std::lock_guard lock(devices.mutex);
  if (static_cast<size_t>(index) < devices.open.size()) {
    return devices.open[index];
  }
  return Error(EPROTO, "there is no device ", index);
}

}  // namespace mrc::nccl
