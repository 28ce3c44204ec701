#include "link/packet/steering.h"

#include <fcntl.h>

#include <utility>

#include "link/packet/packet_socket.h"
#include "link/packet/steering_filter.h"

namespace mrc::packet {

absl::Status Steering::AddRing(const ReceiveRing& ring, uint16_t ether_type,
                               std::vector<int> blocks) {
  // A copy, since the ring may close first.
  Descriptor socket(fcntl(ring.fd(), F_DUPFD_CLOEXEC, 0));
  if (!socket.valid()) return SystemError("cannot copy an AF_PACKET socket");
  const std::lock_guard lock(mutex_);
  outlets_.push_back({std::move(socket), ether_type, std::move(blocks)});
  return Filter(outlets_.back());
}

absl::Status Steering::AddPatterns(std::span<const FramePattern> patterns) {
  const std::lock_guard lock(mutex_);
  patterns_.insert(patterns_.end(), patterns.begin(), patterns.end());
  absl::Status status = FilterAll();
  if (status.ok()) return status;
  patterns_.resize(patterns_.size() - patterns.size());
  return Error(ErrnoOf(status), status.message(),
               "; use fewer GID indices, or raise net.core.optmem_max");
}

absl::Status Steering::Follow(const kernel::Network& network) {
  std::vector<int> interfaces = network.Indexes();
  interfaces.push_back(kLoopbackIndex);
  const std::lock_guard lock(mutex_);
  if (interfaces == interfaces_) return absl::OkStatus();
  interfaces_ = std::move(interfaces);
  return FilterAll();
}

absl::Status Steering::Filter(const Outlet& outlet) const {
  std::vector<sock_filter> program =
      SteeringFilter(outlet.ether_type, interfaces_, patterns_, outlet.blocks);
  const sock_fprog filter = {static_cast<uint16_t>(program.size()),
                             program.data()};
  return kernel::SetOption(outlet.socket, SOL_SOCKET, SO_ATTACH_FILTER, filter)
             ? absl::OkStatus()
             : SystemError("cannot attach a filter to an AF_PACKET socket");
}

absl::Status Steering::FilterAll() const {
  absl::Status status;
  for (const Outlet& outlet : outlets_) status.Update(Filter(outlet));
  return status;
}

}  // namespace mrc::packet
