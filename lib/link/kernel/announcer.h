// Gratuitous ARP, for interfaces that share a subnet.
//
// Linux answers ARP for any of its addresses on every interface, so a neighbour
// may send all that is for two NICs to one, and go on when that one has failed.

#ifndef MRC_LINK_KERNEL_ANNOUNCER_H_
#define MRC_LINK_KERNEL_ANNOUNCER_H_

#include <span>

#include "link/kernel/interface.h"
#include "os/descriptor.h"

namespace mrc::kernel {

// Without CAP_NET_RAW it sends nothing.
class Announcer {
 public:
  // Tells the neighbours that `owner`'s IPv4 addresses are at `through`.
  void Announce(const Interface& owner, const Interface& through);
  // Has another plane of its subnet stand in for one that has lost carrier, and
  // ends that when carrier returns.
  void OnChange(std::span<const Interface> before,
                std::span<const Interface> after);

 private:
  // Kept, as closing it waits for an RCU grace period.
  Descriptor socket_;
};

}  // namespace mrc::kernel

#endif  // MRC_LINK_KERNEL_ANNOUNCER_H_
