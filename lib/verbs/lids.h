// LIDs, for programs that exchange no GID. Only the hosts of the local fabric
// have one: their number, plus 1.

#ifndef MRC_VERBS_LIDS_H_
#define MRC_VERBS_LIDS_H_

#include <infiniband/verbs.h>

#include <algorithm>
#include <cstdint>

#include "device/device.h"
#include "wire/bytes.h"

namespace mrc::verbs {

// 0 if it has none.
inline uint16_t LidOf(const Device& device) {
  const DeviceConfig& config = device.config();
  return config.link == LinkKind::kLocal
             ? config.transport.plan.HostOf(device.info().address) + 1
             : 0;
}

// Gives `peer` the GID that its LID stands for, if it has only a LID.
inline void ResolveLid(const Device& device, ibv_ah_attr& peer) {
  const uint16_t own = LidOf(device);
  if (peer.is_global != 0 || peer.dlid == 0 || own == 0) return;
  peer.grh = {};
  uint8_t* gid = peer.grh.dgid.raw;
  std::ranges::copy(device.info().address.bytes, gid);
  wire::Store32(gid + 12, wire::Load32(gid + 12) - own + peer.dlid);
}

}  // namespace mrc::verbs

#endif  // MRC_VERBS_LIDS_H_
