// mrc_ctl.h: versions, the device's limits, and its ports.

#include "api/ctl/common.h"
#include "controller/policy_rules.h"

namespace mrc::api {
namespace {

absl::Status DescribeForControl(const Device& device,
                                mrc_ctl_device_attr& attr) {
  static const char* algorithms[] = {control::kNsccName, nullptr};
  const absl::StatusOr<control::Policy> policy = ReadPolicy(device);
  if (!policy.ok()) return policy.status();
  const DeviceConfig& config = device.config();
  attr = {};
  attr.mrc_ctl_protocol_version = MRC_CTL_PROTOCOL_VERSION_1;
  attr.ev.ev_max_fmt_profiles = attr.ev.ev_max_profiles = control::kMaxProfiles;
  attr.ev.ev_max_count = attr.ev.ev_op_max_entries = control::kMaxEvs;
  attr.ev.ev_free_count = control::kMaxEvs - control::CountEvs(*policy);
  attr.ev.ev_max_count_profile = control::kMaxEvsInProfile;
  attr.ev.ev_count_align = 1;
  for (const fabric::EntropyMode mode : control::FormatsOf(config)) {
    attr.ev.ev_fmt_mode_mask |= ToPublic(mode);
    attr.ev.ev_max_width = std::max<uint32_t>(attr.ev.ev_max_width,
                                              control::MostBits(mode, config));
  }
  attr.ev.ev_mode_mask = MRC_CTL_EV_MODE_AUTO;
  if (control::TakesListedEvs(config))
    attr.ev.ev_mode_mask |= MRC_CTL_EV_MODE_EXP | MRC_CTL_EV_MODE_GEN;
  attr.cc = {control::kMaxProfiles, algorithms};
  attr.phy_port_mask = PlaneSet::FirstN(device.info().planes).bits();
  attr.opt_attr = MRC_CTL_OPT_CAP_EV_PROFILE_MODIFY_ONLINE |
                  MRC_CTL_OPT_CAP_CC_PROFILE_MODIFY_ONLINE |
                  MRC_CTL_OPT_CAP_EV_EVENT |
                  MRC_CTL_OPT_CAP_EV_EVENT_PRECISE_DROP_CNT |
                  MRC_CTL_OPT_CAP_EP_OP_EV_PROBE;
  return absl::OkStatus();
}

absl::Status CheckPortCall(const Device& device, uint8_t port, int mask) {
  if ((mask & ~MRC_CTL_PORT_ADMIN_STATE) != 0) {
    return Error(EINVAL, "the mask may have only MRC_CTL_PORT_ADMIN_STATE");
  }
  return CheckPort(device, port);
}

}  // namespace

extern "C" {

void mrc_ctl_query_version(uint32_t* current, uint32_t* oldest,
                           uint32_t* vendor_current, uint32_t* vendor_oldest) {
  // NOLINTBEGIN(misc-redundant-expression)
  static_assert(
      MRC_CTL_API_CURRENT_VERSION == MRC_API_CURRENT_VERSION &&
      MRC_CTL_API_LAST_SUPPORTED_VERSION == MRC_API_LAST_SUPPORTED_VERSION &&
      MRC_CTL_VENDOR_API_CURRENT_VERSION == MRC_VENDOR_API_CURRENT_VERSION &&
      MRC_CTL_VENDOR_API_LAST_SUPPORTED_VERSION ==
          MRC_VENDOR_API_LAST_SUPPORTED_VERSION);
  // NOLINTEND(misc-redundant-expression)
  mrc_query_version(current, oldest, vendor_current, vendor_oldest);
}

int mrc_ctl_query_device(ibv_context* verbs, mrc_ctl_device_attr* attr) {
  if (IsForeign(verbs)) {
    ReportFailure(__func__, Error(EOPNOTSUPP, verbs->device->name,
                                  " is not a device of this library"));
    return -1;
  }
  return MinusOneOnFailure(
      __func__, {{"verbs", Ours(verbs)}, {"attr", attr}},
      [&] { return DescribeForControl(Ours(verbs)->device(), *attr); });
}

int mrc_ctl_query_device_ex(ibv_context* verbs, mrc_context* context,
                            mrc_ctl_device_attr* attr, int* supported) {
  const int result = MinusOneOnFailure(
      __func__, {{"verbs", verbs}, {"attr", attr}, {"supported", supported}},
      [&] {
        if (context != nullptr && &context->verbs->context != verbs) {
          return Error(EINVAL, "context was made from another verbs context");
        }
        *attr = {};
        *supported = IsForeign(verbs) ? 0 : 1;
        return absl::OkStatus();
      });
  return result != 0 || *supported == 0 ? result
                                        : mrc_ctl_query_device(verbs, attr);
}

int mrc_ctl_query_port(mrc_context* context, uint8_t port,
                       mrc_ctl_port_attr* attr, int mask) {
  return MinusOneOnFailure(
      __func__, {{"context", context}, {"attr", attr}}, [&] {
        const absl::StatusOr<control::Policy> policy =
            ReadPolicy(context->device());
        absl::Status status = policy.status();
        status.Update(CheckPortCall(context->device(), port, mask));
        if (!status.ok()) return status;
        attr->port_admin_state =
            policy->disabled_ports.contains(PlaneId(port - 1))
                ? MRC_CTL_PORT_ADMIN_DISABLED
                : MRC_CTL_PORT_ADMIN_ENABLED;
        return status;
      });
}

int mrc_ctl_modify_port(mrc_context* context, uint8_t port,
                        mrc_ctl_port_attr* attr, int mask) {
  return MinusOneOnFailure(
      __func__, {{"context", context}, {"attr", attr}}, [&] {
        return ChangePolicy(context->device(), [&](control::Policy& policy) {
          absl::Status status = CheckPortCall(context->device(), port, mask);
          if (!status.ok() || mask == 0) return status;
          const uint32_t state = NumberIn(attr->port_admin_state);
          policy.disabled_ports.erase(PlaneId(port - 1));
          if (state == MRC_CTL_PORT_ADMIN_DISABLED)
            policy.disabled_ports.insert(PlaneId(port - 1));
          return CheckRange("port_admin_state", state, 0,
                            MRC_CTL_PORT_ADMIN_ENABLED);
        });
      });
}

}  // extern "C"
}  // namespace mrc::api
