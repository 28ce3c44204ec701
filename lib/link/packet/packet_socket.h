// What the sending and the receiving AF_PACKET sockets have in common.

#ifndef MRC_LINK_PACKET_PACKET_SOCKET_H_
#define MRC_LINK_PACKET_PACKET_SOCKET_H_

#include <sys/socket.h>

#include <cerrno>

#include "absl/status/statusor.h"
#include "base/address.h"
#include "base/error.h"
#include "base/ids.h"
#include "link/kernel/interface.h"
#include "os/socket.h"

namespace mrc::packet {

using kernel::kLoopbackIndex;

// A frame on the loopback names its plane in the last byte of its destination.
// That is not the loopback's own address, so the host's stack drops the frame.
inline MacAddress LoopbackMac(PlaneId plane) {
  return {0x02, 'L', 0, 0, 0, static_cast<uint8_t>(plane.index())};
}

// It receives nothing until it is bound.
inline absl::StatusOr<Descriptor> OpenPacketSocket() {
  Descriptor opened(socket(AF_PACKET, SOCK_RAW | SOCK_CLOEXEC, 0));
  if (opened.valid()) return opened;
  if (errno != EPERM) return SystemError("cannot open an AF_PACKET socket");
  return Error(EPERM,
               "the packet link needs CAP_NET_RAW; run as root, give a "
               "container --cap-add NET_RAW, or use the udp link, which needs "
               "no privilege");
}

}  // namespace mrc::packet

#endif  // MRC_LINK_PACKET_PACKET_SOCKET_H_
