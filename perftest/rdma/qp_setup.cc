#include "rdma/qp_setup.h"

#include <algorithm>
#include <bit>

namespace mrc::perf {
namespace {

constexpr int kWantedMpr = 8;  // 1024 packets in flight on a QP.

// Without -u: 8 periods of 4.2 ms and then 10 doublings, or 8.6 s in all. No
// short period comes nearer to 10 s, as one more doubling makes 17 s.
constexpr uint8_t kLinearRetries = 7;
constexpr uint8_t kDefaultTimeout = 12;
constexpr uint8_t kDefaultDoublings = 10;

ibv_qp_attr VerbsAttributes(const QpSetup& setup, uint32_t peer_qpn) {
  ibv_qp_attr verbs = {};
  verbs.qp_access_flags = IBV_ACCESS_REMOTE_WRITE;
  verbs.path_mtu = static_cast<ibv_mtu>(std::bit_width(setup.mtu >> 8));
  verbs.dest_qp_num = peer_qpn;
  verbs.rq_psn = setup.peer.first_psn;
  verbs.sq_psn = setup.first_psn;
  verbs.ah_attr.is_global = 1;
  verbs.ah_attr.port_num = Device::kPort;
  verbs.ah_attr.grh.dgid = std::bit_cast<ibv_gid>(setup.peer.gid.bytes);
  verbs.ah_attr.grh.sgid_index = setup.own.index;
  verbs.ah_attr.grh.hop_limit = 64;
  verbs.ah_attr.grh.traffic_class = setup.test.traffic_class;
  return verbs;
}

mrc_qp_attr MrcAttributes(const QpSetup& setup) {
  const mrc_device_attr& limits = setup.device.limits();
  const Card& peer = setup.peer;
  mrc_qp_attr mrc = {};
  mrc.qp_hint = setup.hint;
  mrc.wimm.max_wimm_dest = limits.wimm_attr.max_wimm_dest;
  mrc.wimm.max_wimm = std::min(limits.wimm_attr.max_wimm, peer.max_immediates);

  const int step = std::max<int>(limits.mpr_attr.mpr_resolution, 1);
  const int mpr = std::min<int>(
      {std::max(kWantedMpr, step), limits.mpr_attr.max_mpr, peer.max_mpr});
  mrc.mpr.mpr = static_cast<uint8_t>(mpr - mpr % step);
  mrc.mpr.mpr_dest = limits.mpr_attr.max_mpr;

  if ((peer.capabilities & MRC_DEVICE_CAP_TRIM_NACK) == 0) {
    mrc.cap |= MRC_QP_CAP_TRIM_NACK_DEST_UNSUPPORTED;
  }
  if ((peer.capabilities & MRC_DEVICE_CAP_SVC_TIME) == 0) {
    mrc.cap |= MRC_QP_CAP_SVC_TIME_DEST_UNSUPPORTED;
  }

  mrc.vendor_cfg[MRC_EXT_QP_UNUSED_PLANES] = setup.test.unused_planes & 0xFF;
  mrc.vendor_cfg[MRC_EXT_QP_UNUSED_PLANES + 1] = setup.test.unused_planes >> 8;

  mrc.retry.linear_cnt = kLinearRetries;
  if (setup.test.timeout == Parameters::kNoTimeout) {
    mrc.timeout = kDefaultTimeout;
    mrc.retry.exp_cnt = kDefaultDoublings;
  } else {
    // MRC's unit is a quarter of verbs'.
    mrc.timeout = static_cast<uint8_t>(setup.test.timeout + 2);
  }
  return mrc;
}

}  // namespace

absl::Status QpSetup::Apply(mrc_qp* qp, uint32_t peer_qpn) const {
  ibv_qp_attr verbs = VerbsAttributes(*this, peer_qpn);
  mrc_qp_attr mrc = MrcAttributes(*this);
  const uint32_t vendor_mask =
      test.unused_planes != 0 ? uint32_t{MRC_QP_VENDOR_CFG} : 0;
  const struct {
    ibv_qp_state state;
    int verbs_mask;
    uint32_t mrc_mask;
  } steps[] = {
      {IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS,
       MRC_QP_HINT | MRC_QP_EV_PROFILE_ID | MRC_QP_CC_PROFILE_ID},
      {IBV_QPS_RTR,
       IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
       MRC_QP_MAX_WIMM_DEST | MRC_QP_MPR_DEST | MRC_QP_CAP | vendor_mask},
      {IBV_QPS_RTS, IBV_QP_SQ_PSN,
       MRC_QP_MAX_WIMM | MRC_QP_MPR | MRC_QP_RETRY_CNT | MRC_QP_TIMEOUT},
  };
  const Library& library = device.library();
  for (const auto& step : steps) {
    verbs.qp_state = step.state;
    if (const int code =
            library.mrc_modify_qp(qp, &verbs, IBV_QP_STATE | step.verbs_mask,
                                  &mrc, static_cast<int>(step.mrc_mask))) {
      return library.CallError("mrc_modify_qp", code);
    }
  }
  return absl::OkStatus();
}

}  // namespace mrc::perf
