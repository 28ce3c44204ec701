// The devices as rdma_cm has them: opened once, and found by IP address.

#ifndef MRC_CM_DEVICES_H_
#define MRC_CM_DEVICES_H_

#include <infiniband/verbs.h>

#include <map>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "base/address.h"

namespace mrc::cm {

// What is opened stays open, since a program's objects may outlast its ids.
class Devices {
 public:
  // Ours, in the order of the device list.
  absl::StatusOr<std::vector<ibv_context*>> OpenAll();
  absl::StatusOr<ibv_context*> OpenFirst();
  // The one of ours that has this address as a GID, or null.
  absl::StatusOr<ibv_context*> Find(const IpAddress& address);
  // For programs that give none. Null, with errno set, on failure.
  ibv_pd* DefaultDomain(ibv_context* context);

 private:
  absl::StatusOr<ibv_context*> Open(ibv_device* device);

  std::map<ibv_device*, ibv_context*> contexts_;
  std::map<ibv_context*, ibv_pd*> domains_;
};

// The failure of a verb that has just set errno.
absl::Status LastFailure();

}  // namespace mrc::cm

#endif  // MRC_CM_DEVICES_H_
