// The sockets that a udp device listens on and sends from. Unless it is bound
// to an address, each serves both IP versions.

#ifndef MRC_LINK_UDP_SOCKET_H_
#define MRC_LINK_UDP_SOCKET_H_

#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "base/address.h"
#include "os/descriptor.h"
#include "os/socket.h"

namespace mrc::udp {

using kernel::SocketAddress;

// Where the engine with a block of QP numbers listens.
constexpr uint16_t PortOfBlock(uint16_t first_port, int block) {
  return static_cast<uint16_t>(first_port + block - 1);
}

struct ListenOptions {
  IpAddress address{};  // Zero for all of the host's.
  int interface = 0;    // Zero for all.
  uint16_t first_port = 0;
  int count = 0;
  bool offload = false;
};

struct Listeners {
  int first_block = 0;
  std::vector<Descriptor> sockets;
  // The memory that the kernel allows for each one's queue.
  uint32_t buffer_size = 0;
};

// Binds the ports of the lowest run of free blocks. The binding is the claim,
// so it ends with the process.
absl::StatusOr<Listeners> Listen(const ListenOptions& options);

// Whether a socket can be bound to it.
bool IsHostAddress(const IpAddress& address, int interface);

// A socket that only sends, from `port`. Other processes may share the port.
absl::StatusOr<Descriptor> OpenSource(uint16_t port);
// One that sends only out of `interface`.
absl::StatusOr<Descriptor> OpenPinnedSource(uint16_t port, int interface);

// One that only sends, from a port of its own, and keeps the ICMP errors that
// come back. An unread one fails the next send.
absl::StatusOr<Descriptor> OpenKnocker();
// Reads them, and passes on each datagram that met a closed port, as far as its
// destination has quoted it.
void ReadRefusals(const Descriptor& knocker,
                  absl::FunctionRef<void(std::span<const uint8_t>)> reader);

// Whether the kernel can cut one large datagram into many.
bool CanSegment(const Descriptor& socket);

}  // namespace mrc::udp

#endif  // MRC_LINK_UDP_SOCKET_H_
