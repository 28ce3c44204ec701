// Shares out a host's dpdk devices, each of which serves one process.

#ifndef MRC_NCCL_DPDK_CLAIM_H_
#define MRC_NCCL_DPDK_CLAIM_H_

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "os/process_lock.h"

namespace mrc::nccl {

// Opening a device takes its ports, so ranks must agree before they open one.
class DpdkClaim {
 public:
  // One for each configured dpdk device, in order. None is taken.
  static absl::StatusOr<std::vector<DpdkClaim>> List();

  const std::string& device() const { return device_; }
  // EAGAIN if another rank has it.
  absl::StatusOr<ProcessLock> Take() const;

 private:
  std::string device_;
  std::string folder_;
  std::string file_;
};

}  // namespace mrc::nccl

#endif  // MRC_NCCL_DPDK_CLAIM_H_
