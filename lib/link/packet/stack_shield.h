// Keeps the host's IP stack, which also gets a device's frames, from answering
// them with ICMP errors or forwarding them.

#ifndef MRC_LINK_PACKET_STACK_SHIELD_H_
#define MRC_LINK_PACKET_STACK_SHIELD_H_

#include "base/log.h"
#include "link/packet/frame_pattern.h"
#include "os/descriptor.h"
#include "os/rtnetlink.h"

namespace mrc::packet {

// It drops them with nftables if it may. If not, it listens for them and takes
// none, which serves only for frames to an address of the host, and it warns if
// that may not be enough.
class StackShield {
 public:
  StackShield(const IpAddress& address, const TransportSettings& settings,
              const Logger& logger);

 private:
  bool Listen(const IpAddress& address, int type, int protocol, uint16_t port);

  kernel::NetlinkSocket rules_;
  Descriptor listener_;
};

}  // namespace mrc::packet

#endif  // MRC_LINK_PACKET_STACK_SHIELD_H_
