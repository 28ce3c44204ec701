// What the calls of mrc_ctl.h share: privilege, masks, states and conversions.

#ifndef MRC_API_CTL_COMMON_H_
#define MRC_API_CTL_COMMON_H_

#include <cerrno>
#include <cstring>
#include <map>
#include <span>

#include "api/entry_point.h"
#include "api/objects.h"
#include "controller/controller.h"
#include "mrc_ctl.h"

namespace mrc::api {

// EPERM unless this process may control the device.
absl::StatusOr<const control::Controller*> ControllerOf(const Device& device);
absl::StatusOr<control::Policy> ReadPolicy(const Device& device);
absl::Status ChangePolicy(
    const Device& device,
    absl::FunctionRef<absl::Status(control::Policy&)> edit);

absl::StatusOr<fabric::EntropyMode> FromPublic(const mrc_ctl_ev_fmt_mode& mode);
mrc_ctl_ev_fmt_mode ToPublic(fabric::EntropyMode mode);
control::EvValue FromPublic(const mrc_ctl_ev& ev);
mrc_ctl_ev ToPublic(const control::EvValue& value);

// A C program may store any number in an enum, and C++ must not load that.
template <typename Enum>
uint32_t NumberIn(const Enum& field) {
  uint32_t number = 0;
  static_assert(sizeof field == sizeof number);
  std::memcpy(&number, &field, sizeof number);
  return number;
}

class AttrMask {
 public:
  // Every kind of profile has these three in the same place.
  static constexpr uint32_t kState = 1 << 0;
  static constexpr uint32_t kCurrentState = 1 << 1;
  static constexpr uint32_t kVendor = 1U << 31;

  explicit AttrMask(int bits) : bits_(bits) {}

  bool has(uint32_t any) const { return (bits_ & any) != 0; }
  // EINVAL if it has a bit above `last`, other than the vendor's.
  absl::Status Check(uint32_t last) const;

 private:
  uint32_t bits_;
};

// The state that a call asks for, if it is at most one step from `present`.
absl::StatusOr<control::ProfileState> NextState(
    control::ProfileState present, AttrMask mask,
    const mrc_ctl_profile_state& wanted, const mrc_ctl_profile_state& asserted);

// Calls edit(profile, next state), with the profile still in its present state,
// and then moves it. One that returns to INIT is forgotten.
template <typename Profile, typename Attr, typename Edit>
absl::Status StepProfile(std::map<uint64_t, Profile>& profiles, uint64_t id,
                         const Attr& attr, AttrMask mask, const Edit& edit) {
  Profile& profile = profiles[id];
  const auto next = NextState(profile.state, mask, attr.profile_state,
                              attr.cur_profile_state);
  if (!next.ok()) return next.status();
  if (*next == control::ProfileState::kInit) {
    profiles.erase(id);
    return absl::OkStatus();
  }
  absl::Status status = edit(profile, *next);
  if (status.ok()) profile.state = *next;
  return status;
}

template <typename Attr>
void ReportState(control::ProfileState state, AttrMask mask, Attr& attr) {
  attr.profile_state = attr.cur_profile_state =
      static_cast<mrc_ctl_profile_state>(state);
  if (mask.has(AttrMask::kVendor))
    std::memset(attr.vendor_cfg, 0, sizeof attr.vendor_cfg);
}

// E2BIG if it has more than `most`.
template <typename Item>
absl::StatusOr<std::span<Item>> ArrayOf(const char* name, Item* items,
                                        int count, size_t most) {
  if (count < 0 || (count > 0 && items == nullptr)) {
    return Error(EINVAL, name, " is NULL, or its count is negative");
  }
  if (static_cast<size_t>(count) > most) {
    return Error(E2BIG, name, " has ", count, " entries; the most is ", most);
  }
  return std::span(items, count);
}

// Writes `needed` to `count`, and is E2BIG if that was less.
template <typename Item>
absl::Status Reserve(const char* name, Item* items, int& count, size_t needed) {
  const int given = std::exchange(count, static_cast<int>(needed));
  if (given < count)
    return Error(E2BIG, name, " needs room for ", needed, " entries");
  return ArrayOf(name, items, count, needed).status();
}

}  // namespace mrc::api

#endif  // MRC_API_CTL_COMMON_H_
