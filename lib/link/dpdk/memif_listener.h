// The socket on which a memif server listens, which its driver mishandles.

#ifndef MRC_LINK_DPDK_MEMIF_LISTENER_H_
#define MRC_LINK_DPDK_MEMIF_LISTENER_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace mrc::dpdk {

// If a caller hangs up before it is greeted, the driver closes the connection
// but leaves its callback, and the EAL aborts on the closed descriptor. While
// this lasts, a callback of ours follows the driver's and fills the gap.
// Creation and destruction require the gate, alone.
class HangUpGuard {
 public:
  // Fails if the driver is not listening on `socket`.
  static absl::StatusOr<std::unique_ptr<HangUpGuard>> Create(
      const std::string& socket);
  HangUpGuard(const HangUpGuard&) = delete;
  HangUpGuard& operator=(const HangUpGuard&) = delete;
  ~HangUpGuard();

 private:
  explicit HangUpGuard(int listener) : listener_(listener) {}

  const int listener_;
};

// Call once a port is closed, holding the gate alone. After its last port, DPDK
// 22.11 leaves a socket listening, with a callback into freed memory.
void CloseAbandonedListener(const std::string& socket);

}  // namespace mrc::dpdk

#endif  // MRC_LINK_DPDK_MEMIF_LISTENER_H_
