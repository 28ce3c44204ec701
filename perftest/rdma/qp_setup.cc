#include "rdma/qp_setup.h"

#include "connect/qp_link.h"

namespace mrc::perf {

absl::Status QpSetup::Apply(mrc_qp* qp, uint32_t peer_qpn) const {
  connect::QpLink link{
      .limits = device.limits(),
      .peer = {peer.gid.bytes, peer.first_psn, peer.capabilities,
               peer.max_immediates, peer.max_mpr},
      .first_psn = first_psn,
      .mtu = mtu,
      .gid_index = own.index,
      .traffic_class = test.traffic_class,
      .unused_planes = test.unused_planes,
      .hint = hint};
  if (test.timeout == Parameters::kNoTimeout) {
    link.SetPatience(8s);
  } else {
    // MRC's unit is a quarter of verbs'.
    link.timeout = static_cast<uint8_t>(test.timeout + 2);
  }
  const int code = link.Connect(qp, peer_qpn, device.library().mrc_modify_qp);
  return code == 0 ? absl::OkStatus()
                   : device.library().CallError("mrc_modify_qp", code);
}

}  // namespace mrc::perf
