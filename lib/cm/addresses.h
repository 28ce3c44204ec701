// Gives an id its addresses, its port and its device.

#ifndef MRC_CM_ADDRESSES_H_
#define MRC_CM_ADDRESSES_H_

#include "cm/objects.h"

namespace mrc::cm {

// Each does what the call of rdma_cm does. The id may become a proxy.
absl::Status BindAddress(Id& id, const sockaddr* address);
absl::Status ResolveAddress(Id& id, const sockaddr* source,
                            const sockaddr* destination);
absl::Status ResolveRoute(Id& id);
absl::Status Listen(Id& id);

// For an id whose socket has been accepted, once the peer's GID is known.
absl::Status LocateChild(Id& id);
// Notes the peer's GID where programs look for it.
void SetPeerGid(Id& id, const IpAddress& gid);
// Where the TCP connection goes.
SocketAddress CarrierOf(const Id& id, SocketAddress address);
// This host's address on the kernel's route to `destination`.
absl::StatusOr<SocketAddress> SourceFor(SocketAddress destination);

}  // namespace mrc::cm

#endif  // MRC_CM_ADDRESSES_H_
