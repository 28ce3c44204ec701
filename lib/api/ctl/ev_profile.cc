// mrc_ctl.h: EV profiles.

#include <bit>
#include <set>

#include "api/ctl/common.h"
#include "controller/policy_rules.h"
#include "policy/ev_values.h"

namespace mrc::api {
namespace {

using control::EvMode;
using control::EvProfile;

constexpr uint32_t kEvOps =
    MRC_CTL_EV_PROFILE_EV_OP | MRC_CTL_EV_PROFILE_EV_FIELDS_OP;

absl::Status CheckEvMask(AttrMask mask) {
  if (mask.has(MRC_CTL_EV_PROFILE_EV_OP) &&
      mask.has(MRC_CTL_EV_PROFILE_EV_FIELDS_OP)) {
    return Error(EINVAL,
                 "a call has an EV operation or a fields operation, not both");
  }
  return mask.Check(MRC_CTL_EV_PROFILE_EV_FIELDS_OP);
}

absl::Status SetMode(EvProfile& profile, const mrc_ctl_ev_profile_attr& attr,
                     AttrMask mask) {
  const bool is_new = profile.state == control::ProfileState::kInit;
  if (!mask.has(MRC_CTL_EV_PROFILE_MODE)) {
    return is_new ? Error(EINVAL,
                          "moving to OFFLINE needs MRC_CTL_EV_PROFILE_MODE")
                  : absl::OkStatus();
  }
  const uint32_t bit = NumberIn(attr.ev_mode);
  if (!std::has_single_bit(bit) || bit > MRC_CTL_EV_MODE_GEN) {
    return Error(EINVAL, "ev_mode is ", bit,
                 "; it must be one MRC_CTL_EV_MODE_");
  }
  const auto mode = static_cast<EvMode>(std::countr_zero(bit));
  if (mode != profile.mode) std::ranges::fill(profile.evs, control::EvEntry{});
  profile.mode = mode;
  if (is_new && mode != EvMode::kAuto &&
      !(mask.has(MRC_CTL_EV_PROFILE_FMT_ID) &&
        mask.has(MRC_CTL_EV_PROFILE_COUNT))) {
    return Error(EINVAL,
                 "moving to OFFLINE needs MRC_CTL_EV_PROFILE_FMT_ID and "
                 "MRC_CTL_EV_PROFILE_COUNT");
  }
  return absl::OkStatus();
}

absl::Status SetFields(EvProfile& profile,
                       const mrc_ctl_ev_profile_attr& attr) {
  const auto& op = attr.ev_fields_op;
  if (NumberIn(op.op) != MRC_CTL_EV_FIELDS_OP_MODIFY_FIELDS) {
    return Error(EINVAL,
                 "ev_fields_op.op must be MRC_CTL_EV_FIELDS_OP_MODIFY_FIELDS");
  }
  const auto fields =
      ArrayOf("fields", op.fields, op.field_count, control::kMaxFields);
  if (!fields.ok()) return fields.status();
  profile.fields.clear();
  for (const mrc_ctl_ev_field& field : *fields) {
    profile.fields.push_back({field.width, field.init_val, field.min_val,
                              field.max_val, field.mask});
  }
  return absl::OkStatus();
}

absl::Status SetAttributes(EvProfile& profile,
                           const mrc_ctl_ev_profile_attr& attr, AttrMask mask,
                           const control::Policy& policy,
                           const DeviceConfig& device) {
  absl::Status status = SetMode(profile, attr, mask);
  if (mask.has(MRC_CTL_EV_PROFILE_FMT_ID))
    profile.format = attr.ev_fmt_profile_id;
  if (mask.has(MRC_CTL_EV_PROFILE_MIN_ACTIVE))
    profile.min_active = attr.ev_min_active;
  if (mask.has(MRC_CTL_EV_PROFILE_EVENT_MASK)) {
    if ((attr.ev_event_mask & ~(MRC_CTL_EV_GOOD | MRC_CTL_EV_ASSUMED_BAD)) !=
        0) {
      return Error(EINVAL,
                   "ev_event_mask may have only MRC_CTL_EV_GOOD and "
                   "MRC_CTL_EV_ASSUMED_BAD");
    }
    profile.reports_good = (attr.ev_event_mask & MRC_CTL_EV_GOOD) != 0;
    profile.reports_bad = (attr.ev_event_mask & MRC_CTL_EV_ASSUMED_BAD) != 0;
  }
  if (mask.has(MRC_CTL_EV_PROFILE_EV_FIELDS_OP))
    status.Update(SetFields(profile, attr));
  if (!status.ok()) return status;
  return control::Populate(
      profile,
      mask.has(MRC_CTL_EV_PROFILE_COUNT) ? attr.ev_count : profile.evs.size(),
      policy, device);
}

absl::Status ApplyEntry(EvProfile& profile, bool replace,
                        const mrc_ctl_ev_op_entry& entry,
                        const Device& device) {
  const uint32_t state = NumberIn(entry.state);
  // A zeroed entry of a replacement asks for nothing unusual.
  if (state != MRC_CTL_EV_GOOD && state != MRC_CTL_EV_DENIED &&
      (!replace || state != 0)) {
    return Error(EINVAL, "state must be MRC_CTL_EV_GOOD or MRC_CTL_EV_DENIED");
  }
  if (replace) {
    if (profile.mode != EvMode::kExplicit)
      return Error(EINVAL, "only an explicit profile's EVs can be replaced");
    if ((entry.flags & ~MRC_CTL_EV_OP_F_ALL_COPIES) != 0)
      return Error(EINVAL, "flags has unknown bits");
    const bool empties = FromPublic(entry.ev_new) == control::EvValue{} &&
                         profile.state != control::ProfileState::kOnline;
    if (absl::Status status = CheckPort(device, entry.ev_new.port);
        !status.ok() && !empties)
      return status;
  }
  const control::EvValue wanted = FromPublic(entry.ev);
  bool found = false;
  for (control::EvEntry& held : profile.evs) {
    if (held.value != wanted) continue;
    held = {replace ? FromPublic(entry.ev_new) : wanted,
            state == MRC_CTL_EV_DENIED};
    found = true;
    if (replace && entry.flags == 0) break;
  }
  return found ? absl::OkStatus() : Error(ENOENT, "the profile has no such EV");
}

absl::Status AtEntry(size_t index, const absl::Status& status) {
  return Error(ErrnoOf(status), "entry ", index, ": ", status.message());
}

// `applied` counts the entries before any that fails.
absl::Status ApplyEvOp(EvProfile& profile, const mrc_ctl_ev_profile_attr& attr,
                       const Device& device, size_t& applied) {
  const uint32_t op = NumberIn(attr.ev_op.op);
  if (op > MRC_CTL_EV_OP_MODIFY_EV_STATE) {
    return Error(EINVAL,
                 "ev_op.op must be MRC_CTL_EV_OP_REPLACE_EV or "
                 "MRC_CTL_EV_OP_MODIFY_EV_STATE");
  }
  const auto entries = ArrayOf("entries", attr.ev_op.entries,
                               attr.ev_op.entry_count, control::kMaxEvs);
  if (!entries.ok()) return entries.status();
  for (; applied < entries->size(); ++applied) {
    const absl::Status status = ApplyEntry(
        profile, op == MRC_CTL_EV_OP_REPLACE_EV, (*entries)[applied], device);
    if (!status.ok()) return AtEntry(applied, status);
  }
  return absl::OkStatus();
}

absl::Status ModifyEvProfile(const Device& device, uint64_t id,
                             const mrc_ctl_ev_profile_attr& attr,
                             AttrMask mask) {
  absl::Status outcome = CheckEvMask(mask);
  if (!outcome.ok()) return outcome;
  const absl::Status stored =
      ChangePolicy(device, [&](control::Policy& policy) {
        size_t applied = 0;
        outcome = StepProfile(
            policy.ev_profiles, id, attr, mask,
            [&](EvProfile& profile, control::ProfileState /*next*/) {
              absl::Status status =
                  SetAttributes(profile, attr, mask, policy, device.config());
              if (!status.ok() || !mask.has(MRC_CTL_EV_PROFILE_EV_OP))
                return status;
              return ApplyEvOp(profile, attr, device, applied);
            });
        const bool partly_done =
            applied != 0 &&
            policy.ev_profiles[id].state != control::ProfileState::kInit;
        return partly_done ? absl::OkStatus() : outcome;
      });
  return stored.ok() ? outcome : stored;
}

// An EV is bad if it is so towards any peer, in any process.
std::vector<mrc_ctl_ev_state> StatesOf(const EvProfile& profile, uint64_t id,
                                       const Device& device,
                                       const control::Controller& controller) {
  std::set<size_t> bad;
  for (const auto& [slot, member] :
       controller.Members(control::ProcessStatus::Detail::kPaths)) {
    if (!member.ok()) continue;
    for (const control::PeerStatus& peer : member->peers) {
      for (size_t i = 0; peer.ev_profile == id && i < peer.report.paths.size();
           ++i) {
        const PathState state = peer.report.paths[i].state;
        if (state == PathState::kAssumedBad || state == PathState::kDown)
          bad.insert(i);
      }
    }
  }
  std::vector<mrc_ctl_ev_state> states;
  states.reserve(profile.evs.size());
  for (const size_t path :
       control::PathIndexes(profile, device.info().planes)) {
    states.push_back(path == SIZE_MAX                    ? MRC_CTL_EV_UNKNOWN
                     : profile.evs[states.size()].denied ? MRC_CTL_EV_DENIED
                     : bad.contains(path) ? MRC_CTL_EV_ASSUMED_BAD
                                          : MRC_CTL_EV_GOOD);
  }
  return states;
}

absl::Status QueryEvs(const EvProfile& profile,
                      const std::vector<mrc_ctl_ev_state>& states,
                      mrc_ctl_ev_profile_attr& attr) {
  auto& op = attr.ev_op;
  if (NumberIn(op.op) == MRC_CTL_EV_OP_QUERY_EV_ARRAY) {
    absl::Status status =
        Reserve("entries", op.entries, op.entry_count, states.size());
    for (size_t i = 0; status.ok() && i < states.size(); ++i) {
      op.entries[i].ev = ToPublic(profile.evs[i].value);
      op.entries[i].state = states[i];
    }
    return status;
  }
  if (NumberIn(op.op) != MRC_CTL_EV_OP_QUERY_EV_STATE) {
    return Error(EINVAL,
                 "ev_op.op must be MRC_CTL_EV_OP_QUERY_EV_STATE or "
                 "MRC_CTL_EV_OP_QUERY_EV_ARRAY");
  }
  const auto entries =
      ArrayOf("entries", op.entries, op.entry_count, control::kMaxEvs);
  if (!entries.ok()) return entries.status();
  for (size_t i = 0; i < entries->size(); ++i) {
    const auto found = std::ranges::find(
        profile.evs, FromPublic(op.entries[i].ev), &control::EvEntry::value);
    if (found == profile.evs.end())
      return AtEntry(i, Error(ENOENT, "the profile has no such EV"));
    op.entries[i].state = states[found - profile.evs.begin()];
  }
  return absl::OkStatus();
}

absl::Status QueryFields(const EvProfile& profile,
                         mrc_ctl_ev_profile_attr& attr) {
  auto& op = attr.ev_fields_op;
  if (NumberIn(op.op) != MRC_CTL_EV_FIELDS_OP_QUERY_FIELDS) {
    return Error(EINVAL,
                 "ev_fields_op.op must be MRC_CTL_EV_FIELDS_OP_QUERY_FIELDS");
  }
  absl::Status status =
      Reserve("fields", op.fields, op.field_count, profile.fields.size());
  for (size_t i = 0; status.ok() && i < profile.fields.size(); ++i) {
    const control::EvField& field = profile.fields[i];
    op.fields[i] = {field.width, field.init, field.min, field.max, field.mask};
  }
  return status;
}

absl::Status QueryEvProfile(const Device& device, uint64_t id,
                            mrc_ctl_ev_profile_attr& attr, AttrMask mask) {
  const auto controller = ControllerOf(device);
  if (!controller.ok()) return controller.status();
  absl::StatusOr<control::Policy> policy = (*controller)->Read();
  absl::Status status = policy.status();
  status.Update(CheckEvMask(mask));
  if (!status.ok()) return status;

  const EvProfile& profile = policy->ev_profiles[id];
  ReportState(profile.state, mask, attr);
  attr.ev_mode =
      static_cast<mrc_ctl_ev_mode>(profile.state == control::ProfileState::kInit
                                       ? 0
                                       : 1 << static_cast<int>(profile.mode));
  attr.ev_fmt_profile_id = profile.format;
  attr.ev_count = profile.evs.size();
  attr.ev_min_active = profile.min_active;
  attr.ev_event_mask =
      static_cast<int>((profile.reports_good ? MRC_CTL_EV_GOOD : 0U) |
                       (profile.reports_bad ? MRC_CTL_EV_ASSUMED_BAD : 0U));
  if (!mask.has(kEvOps)) return status;
  return mask.has(MRC_CTL_EV_PROFILE_EV_OP)
             ? QueryEvs(profile, StatesOf(profile, id, device, **controller),
                        attr)
             : QueryFields(profile, attr);
}

}  // namespace

extern "C" {

int mrc_ctl_modify_ev_profile(mrc_context* context, uint64_t id,
                              mrc_ctl_ev_profile_attr* attr, int mask) {
  return MinusOneOnFailure(
      __func__, {{"context", context}, {"attr", attr}}, [&] {
        return ModifyEvProfile(context->device(), id, *attr, AttrMask(mask));
      });
}

int mrc_ctl_query_ev_profile(mrc_context* context, uint64_t id,
                             mrc_ctl_ev_profile_attr* attr, int mask) {
  return MinusOneOnFailure(
      __func__, {{"context", context}, {"attr", attr}}, [&] {
        return QueryEvProfile(context->device(), id, *attr, AttrMask(mask));
      });
}

}  // extern "C"
}  // namespace mrc::api
