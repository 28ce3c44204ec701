// What the memif driver does not report, or does not do, by itself.

#ifndef MRC_LINK_DPDK_MEMIF_H_
#define MRC_LINK_DPDK_MEMIF_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace mrc::dpdk {

struct Memif {
  static bool IsNamed(absl::string_view port);
  // Nothing for a port of another driver.
  static std::optional<Memif> Of(uint16_t port_id);

  bool server = false;
  // It hands DPDK's own buffers to its peer, in place of copies.
  bool shares_buffers = false;
  // The largest frame that arrives in one piece.
  uint32_t buffer_size = 2048;
  std::string socket = "/run/memif.sock";
};

// A server with more queues than its client would use rings that do not exist.
// The result makes such a pair refuse to connect, by way of the secret.
std::string WithQueueCheck(const std::string& port, int queues);

}  // namespace mrc::dpdk

#endif  // MRC_LINK_DPDK_MEMIF_H_
