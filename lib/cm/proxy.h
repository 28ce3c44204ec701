// Ids on other providers' devices. A program makes an id before its address
// shows the device, so it always holds ours, and that stands in for
// librdmacm's.

#ifndef MRC_CM_PROXY_H_
#define MRC_CM_PROXY_H_

#include <vector>

#include "cm/objects.h"

namespace mrc::cm {

// Gives the id one of librdmacm's, bound to `address`. False if that fails, as
// it does on a host with no other device.
bool BindProxy(Id& id, SocketAddress address);
void DropProxy(Id& id);
absl::Status ResolveProxy(Id& id, SocketAddress destination);
void ListenProxy(Id& id);

// Copies what programs read from librdmacm's id.
void Mirror(Id& id);
// Passes librdmacm's events on to our ids.
void RelayRealEvents();
// The other providers' contexts.
const std::vector<ibv_context*>& RealContexts();

// Whether librdmacm itself has called, as its rsockets do. It needs its own
// objects.
bool IsRealCaller(const void* return_address);

}  // namespace mrc::cm

#endif  // MRC_CM_PROXY_H_
