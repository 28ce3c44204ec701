#include "api/ctl/common.h"

#include <algorithm>
#include <cstdlib>

#include "device/control_agent.h"

namespace mrc::api {

absl::StatusOr<const control::Controller*> ControllerOf(const Device& device) {
  const absl::StatusOr<control::Controller>& controller =
      device.agent().controller();
  if (!controller.ok()) return controller.status();
  if (absl::Status status = controller->CheckPrivilege(); !status.ok())
    return status;
  return &*controller;
}

absl::StatusOr<control::Policy> ReadPolicy(const Device& device) {
  const auto controller = ControllerOf(device);
  return controller.ok() ? (*controller)->Read() : controller.status();
}

absl::Status ChangePolicy(
    const Device& device,
    absl::FunctionRef<absl::Status(control::Policy&)> edit) {
  const auto controller = ControllerOf(device);
  if (!controller.ok()) return controller.status();
  absl::Status status = (*controller)->Change(edit);
  // A device without a slot is not told.
  return status.ok() && device.agent().borrowed() ? device.agent().Reload()
                                                  : status;
}

absl::StatusOr<fabric::EntropyMode> FromPublic(
    const mrc_ctl_ev_fmt_mode& mode) {
  for (const auto known :
       {fabric::EntropyMode::kSrv6, fabric::EntropyMode::kStructured,
        fabric::EntropyMode::kUdp}) {
    if (NumberIn(mode) == ToPublic(known)) return known;
  }
  return Error(EINVAL, "ev_fmt_mode is ", NumberIn(mode),
               "; it must be one MRC_CTL_EV_FMT_MODE_");
}

mrc_ctl_ev_fmt_mode ToPublic(fabric::EntropyMode mode) {
  if (mode == fabric::EntropyMode::kSrv6) return MRC_CTL_EV_FMT_MODE_SRV6;
  return mode == fabric::EntropyMode::kUdp ? MRC_CTL_EV_FMT_MODE_UDP
                                           : MRC_CTL_EV_FMT_MODE_STEV;
}

control::EvValue FromPublic(const mrc_ctl_ev& ev) {
  return {std::to_array(ev.val), ev.port};
}

mrc_ctl_ev ToPublic(const control::EvValue& value) {
  mrc_ctl_ev ev{.val = {}, .port = value.port};
  std::ranges::copy(value.bytes, ev.val);
  return ev;
}

absl::Status AttrMask::Check(uint32_t last) const {
  const uint32_t unknown = bits_ & ~(2 * last - 1) & ~kVendor;
  if (unknown == 0) return absl::OkStatus();
  return Error(EINVAL, "the mask has the unknown bits 0x", absl::Hex(unknown));
}

absl::StatusOr<control::ProfileState> NextState(
    control::ProfileState present, AttrMask mask,
    const mrc_ctl_profile_state& wanted,
    const mrc_ctl_profile_state& asserted) {
  static constexpr const char* kNames[] = {"INIT", "OFFLINE", "ONLINE"};
  const auto from = static_cast<uint32_t>(present);
  if (mask.has(AttrMask::kCurrentState) && NumberIn(asserted) != from) {
    return Error(EINVAL, "cur_profile_state is wrong: the profile is ",
                 kNames[from]);
  }
  if (!mask.has(AttrMask::kState)) {
    if (present != control::ProfileState::kInit) return present;
    return Error(EINVAL, "the profile is in INIT; move it to OFFLINE");
  }
  const uint32_t to = NumberIn(wanted);
  if (to > MRC_CTL_PROFILE_ONLINE)
    return Error(EINVAL, "profile_state is ", to);
  if (std::max(from, to) - std::min(from, to) > 1) {
    return Error(EINVAL, "a profile cannot move from ", kNames[from], " to ",
                 kNames[to], "; go through OFFLINE");
  }
  return static_cast<control::ProfileState>(to);
}

}  // namespace mrc::api
