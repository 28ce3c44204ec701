#include "nccl/dpdk_claim.h"

#include <fcntl.h>

#include "base/error.h"
#include "config/config_file.h"
#include "config/environment.h"
#include "os/runtime_folder.h"

namespace mrc::nccl {

// The API tells a device's link only once it is open.
absl::StatusOr<std::vector<DpdkClaim>> DpdkClaim::List() {
  const absl::StatusOr<Environment> environment = ReadEnvironment();
  if (!environment.ok()) return environment.status();
  const auto devices = LoadDevices(*environment);
  if (!devices.ok()) return devices.status();
  std::vector<DpdkClaim> claims;
  for (const DeviceConfig& device : *devices) {
    if (device.link != LinkKind::kDpdk) continue;
    DpdkClaim& claim = claims.emplace_back();
    claim.device_ = device.name;
    claim.folder_ = environment->runtime_dir;
    claim.file_ =
        absl::StrCat("nccl-", device.name, "-", device.address.ToString());
  }
  return claims;
}

absl::StatusOr<ProcessLock> DpdkClaim::Take() const {
  const absl::StatusOr<Descriptor> folder = OpenRuntimeFolder(folder_);
  if (!folder.ok()) return folder.status();
  const Descriptor file(
      openat(folder->get(), file_.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600));
  if (!file.valid()) {
    return SystemError(absl::StrCat("cannot create ", folder_, "/", file_));
  }
  return ProcessLock::Take(*folder, file_.c_str(), 0);
}

}  // namespace mrc::nccl
