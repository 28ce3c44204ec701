// mrc_ctl.h: format profiles and congestion control profiles.

#include "api/ctl/common.h"
#include "config/quote.h"

namespace mrc::api {
namespace {

using control::ProfileState;

absl::Status EditFormat(control::FormatProfile& format, ProfileState next,
                        const mrc_ctl_ev_fmt_profile_attr& attr,
                        AttrMask mask) {
  if (format.state == ProfileState::kOnline && next == ProfileState::kOnline &&
      mask.has(MRC_CTL_EV_FMT_PROFILE_MODE | MRC_CTL_EV_FMT_PROFILE_OP)) {
    return Error(EINVAL, "a format profile cannot change while it is online");
  }
  if (mask.has(MRC_CTL_EV_FMT_PROFILE_MODE)) {
    const auto mode = FromPublic(attr.ev_fmt_mode);
    if (!mode.ok()) return mode.status();
    format.mode = *mode;
  } else if (format.state == ProfileState::kInit) {
    return Error(EINVAL, "moving to OFFLINE needs MRC_CTL_EV_FMT_PROFILE_MODE");
  }
  if (!mask.has(MRC_CTL_EV_FMT_PROFILE_OP)) return absl::OkStatus();
  if (NumberIn(attr.ev_fmt_op.op) != MRC_CTL_EV_FMT_OP_MODIFY_FIELDS) {
    return Error(EINVAL,
                 "ev_fmt_op.op must be MRC_CTL_EV_FMT_OP_MODIFY_FIELDS");
  }
  const auto fields =
      ArrayOf("fmt_fields", attr.ev_fmt_op.fmt_fields,
              attr.ev_fmt_op.fmt_field_count, control::kMaxFields);
  if (!fields.ok()) return fields.status();
  format.widths.clear();
  for (const mrc_ctl_ev_fmt_field& field : *fields)
    format.widths.push_back(field.width);
  return absl::OkStatus();
}

absl::Status ReportFormat(const control::FormatProfile& format, AttrMask mask,
                          mrc_ctl_ev_fmt_profile_attr& attr) {
  attr.ev_fmt_mode = format.state == ProfileState::kInit
                         ? mrc_ctl_ev_fmt_mode{}
                         : ToPublic(format.mode);
  if (!mask.has(MRC_CTL_EV_FMT_PROFILE_OP)) return absl::OkStatus();
  auto& op = attr.ev_fmt_op;
  if (NumberIn(op.op) != MRC_CTL_EV_FMT_OP_QUERY_FIELDS) {
    return Error(EINVAL, "ev_fmt_op.op must be MRC_CTL_EV_FMT_OP_QUERY_FIELDS");
  }
  absl::Status status = Reserve("fmt_fields", op.fmt_fields, op.fmt_field_count,
                                format.widths.size());
  for (size_t i = 0; status.ok() && i < format.widths.size(); ++i)
    op.fmt_fields[i].width = format.widths[i];
  return status;
}

// The two structs name their parameters alike.
template <typename From, typename To>
void CopyNscc(const From& from, To& to) {
  to.disable_qa = from.disable_qa != 0;
  to.adjust_bytes_threshold = from.adjust_bytes_threshold;
  to.adjust_period_threshold = from.adjust_period_threshold;
  to.base_rtt = from.base_rtt;
  to.eta = from.eta;
  to.fi = from.fi;
  to.fi_scale = from.fi_scale;
  to.gamma = from.gamma;
  to.max_md_jump = from.max_md_jump;
  to.max_cwnd = from.max_cwnd;
  to.qa_gate = from.qa_gate;
  to.qa_threshold = from.qa_threshold;
  to.target_delay = from.target_delay;
}

absl::Status EditCc(control::CcProfile& profile, ProfileState next,
                    const mrc_ctl_cc_profile_attr& attr, AttrMask mask) {
  if (mask.has(MRC_CTL_CC_PROFILE_ALGORITHM)) {
    const bool off = attr.algorithm == nullptr;
    if (!off && std::strcmp(attr.algorithm, control::kNsccName) != 0) {
      return Error(EINVAL, "algorithm is ", Quote(attr.algorithm),
                   "; it must be ", control::kNsccName, " or NULL");
    }
    if (profile.state == ProfileState::kOnline &&
        next == ProfileState::kOnline && off != profile.tuning.off) {
      return Error(EINVAL,
                   "the algorithm cannot change while the profile is online");
    }
    profile.tuning.off = off;
  } else if (profile.state == ProfileState::kInit) {
    return Error(EINVAL,
                 "moving to OFFLINE needs MRC_CTL_CC_PROFILE_ALGORITHM");
  }
  if (mask.has(MRC_CTL_CC_PROFILE_CONFIG)) {
    const bool given = attr.cc_config != nullptr && !profile.tuning.off;
    CopyNscc(given ? *static_cast<const mrc_ctl_cc_nscc_cfg*>(attr.cc_config)
                   : mrc_ctl_cc_nscc_cfg{},
             profile.tuning);
  }
  return absl::OkStatus();
}

absl::Status ReportCc(const control::CcProfile& profile, AttrMask /*mask*/,
                      mrc_ctl_cc_profile_attr& attr) {
  thread_local mrc_ctl_cc_nscc_cfg config;
  const bool nscc = profile.state != ProfileState::kInit && !profile.tuning.off;
  CopyNscc(profile.tuning, config);
  attr.algorithm = nscc ? control::kNsccName : nullptr;
  attr.cc_config = nscc ? &config : nullptr;
  return absl::OkStatus();
}

// What differs between the calls on the two kinds of profile.
template <typename Profile, typename Attr>
struct ProfileCalls {
  int Modify(const char* function, mrc_context* context, uint64_t id,
             const Attr* attr, AttrMask mask) const {
    const auto change = [&](control::Policy& policy) {
      absl::Status status = mask.Check(last_bit);
      if (!status.ok()) return status;
      return StepProfile(policy.*profiles, id, *attr, mask,
                         [&](Profile& profile, ProfileState next) {
                           return edit(profile, next, *attr, mask);
                         });
    };
    return MinusOneOnFailure(
        function, {{"context", context}, {"attr", attr}},
        [&] { return ChangePolicy(context->device(), change); });
  }

  int Query(const char* function, mrc_context* context, uint64_t id, Attr* attr,
            AttrMask mask) const {
    return MinusOneOnFailure(function, {{"context", context}, {"attr", attr}},
                             [&] {
                               absl::StatusOr<control::Policy> policy =
                                   ReadPolicy(context->device());
                               absl::Status status = policy.status();
                               status.Update(mask.Check(last_bit));
                               if (!status.ok()) return status;
                               const Profile& profile = (*policy.*profiles)[id];
                               ReportState(profile.state, mask, *attr);
                               return report(profile, mask, *attr);
                             });
  }

  std::map<uint64_t, Profile> control::Policy::*profiles;
  uint32_t last_bit;
  absl::Status (*edit)(Profile&, ProfileState next, const Attr&, AttrMask);
  absl::Status (*report)(const Profile&, AttrMask, Attr&);
};

constexpr ProfileCalls<control::FormatProfile, mrc_ctl_ev_fmt_profile_attr>
    kFormatCalls = {&control::Policy::formats, MRC_CTL_EV_FMT_PROFILE_OP,
                    EditFormat, ReportFormat};
constexpr ProfileCalls<control::CcProfile, mrc_ctl_cc_profile_attr> kCcCalls = {
    &control::Policy::cc_profiles, MRC_CTL_CC_PROFILE_CONFIG, EditCc, ReportCc};

}  // namespace

extern "C" {

int mrc_ctl_modify_ev_fmt_profile(mrc_context* context, uint64_t id,
                                  mrc_ctl_ev_fmt_profile_attr* attr, int mask) {
  return kFormatCalls.Modify(__func__, context, id, attr, AttrMask(mask));
}

int mrc_ctl_query_ev_fmt_profile(mrc_context* context, uint64_t id,
                                 mrc_ctl_ev_fmt_profile_attr* attr, int mask) {
  return kFormatCalls.Query(__func__, context, id, attr, AttrMask(mask));
}

int mrc_ctl_modify_cc_profile(mrc_context* context, uint64_t id,
                              mrc_ctl_cc_profile_attr* attr, int mask) {
  return kCcCalls.Modify(__func__, context, id, attr, AttrMask(mask));
}

int mrc_ctl_query_cc_profile(mrc_context* context, uint64_t id,
                             mrc_ctl_cc_profile_attr* attr, int mask) {
  return kCcCalls.Query(__func__, context, id, attr, AttrMask(mask));
}

}  // extern "C"
}  // namespace mrc::api
