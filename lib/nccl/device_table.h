// The process's open devices: NCCL asks for them without a context.
// Thread-safe.

#ifndef MRC_NCCL_DEVICE_TABLE_H_
#define MRC_NCCL_DEVICE_TABLE_H_

#include "absl/status/statusor.h"
#include "nccl/device.h"

namespace mrc::nccl {

// The first hold opens them, and the last release closes them.
absl::Status HoldDevices();
void ReleaseDevices();

int DeviceCount();
absl::StatusOr<SharedDevice> DeviceAt(int index);

}  // namespace mrc::nccl

#endif  // MRC_NCCL_DEVICE_TABLE_H_
