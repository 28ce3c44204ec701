// Answers for the device's address on an interface that the kernel shares.

#ifndef MRC_LINK_DPDK_NEIGHBOUR_SOCKET_H_
#define MRC_LINK_DPDK_NEIGHBOUR_SOCKET_H_

#include <utility>

#include "absl/status/statusor.h"
#include "link/dpdk/kernel_interface.h"
#include "link/dpdk/neighbour_responder.h"
#include "os/descriptor.h"

namespace mrc::dpdk {

// A flow rule could take only all ARP from the kernel, or none. A packet socket
// takes copies.
class NeighbourSocket {
 public:
  static absl::StatusOr<NeighbourSocket> Open(
      const KernelInterface& interface, const NeighbourResponder& responder);

  // Answers the requests that have come, unless the interface has the address,
  // and the kernel has answered. Returns how many. It does not block.
  int Serve() const;

 private:
  NeighbourSocket(Descriptor socket, KernelInterface interface,
                  const NeighbourResponder& responder)
      : socket_(std::move(socket)),
        interface_(std::move(interface)),
        responder_(responder) {}

  Descriptor socket_;
  KernelInterface interface_;
  NeighbourResponder responder_;
};

}  // namespace mrc::dpdk

#endif  // MRC_LINK_DPDK_NEIGHBOUR_SOCKET_H_
