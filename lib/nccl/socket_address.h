// Where a listener waits for its sender.

#ifndef MRC_NCCL_SOCKET_ADDRESS_H_
#define MRC_NCCL_SOCKET_ADDRESS_H_

#include "connect/host_name.h"

namespace mrc::nccl {

using connect::SocketAddress;

// An address, with port 0, of the interface that NCCL's own sockets would use:
// by NCCL_SOCKET_IFNAME and NCCL_SOCKET_FAMILY, or else by NCCL's preference.
absl::StatusOr<SocketAddress> ChooseSocketAddress();
SocketAddress LoopbackAddress();

}  // namespace mrc::nccl

#endif  // MRC_NCCL_SOCKET_ADDRESS_H_
