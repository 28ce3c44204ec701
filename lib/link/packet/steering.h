// Keeps the filters of a device's rings in step with its interfaces, and with
// the addresses that its QPs use. Thread-safe.

#ifndef MRC_LINK_PACKET_STEERING_H_
#define MRC_LINK_PACKET_STEERING_H_

#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "link/kernel/network.h"
#include "link/packet/frame_pattern.h"
#include "link/packet/receive_ring.h"

namespace mrc::packet {

class Steering {
 public:
  // `ring` is to take the frames for `blocks` of QP numbers.
  absl::Status AddRing(const ReceiveRing& ring, uint16_t ether_type,
                       std::vector<int> blocks);
  absl::Status AddPatterns(std::span<const FramePattern> patterns);
  absl::Status Follow(const kernel::Network& network);

 private:
  struct Outlet {
    Descriptor socket;
    uint16_t ether_type;
    std::vector<int> blocks;
  };

  absl::Status Filter(const Outlet& outlet) const;
  absl::Status FilterAll() const;

  std::mutex mutex_;
  std::vector<Outlet> outlets_;
  std::vector<int> interfaces_;
  std::vector<FramePattern> patterns_;
};

}  // namespace mrc::packet

#endif  // MRC_LINK_PACKET_STEERING_H_
