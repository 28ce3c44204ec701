// mrc_ctl profile

#include "absl/strings/numbers.h"
#include "ctl/commands.h"
#include "ctl/profile_file.h"
#include "ctl/report.h"
#include "ctl/selection.h"

namespace mrc::ctl {
namespace {

Row ProfileRow(const char* kind, uint64_t id, control::ProfileState state,
               Row rest) {
  rest.insert(rest.begin(),
              {{"kind", std::string(kind)},
               {"id", id},
               {"state", std::string(state == control::ProfileState::kOnline
                                         ? "online"
                                         : "offline")}});
  return rest;
}

Row FormatRow(const control::FormatProfile& format) {
  std::vector<std::string> widths;
  for (const int width : format.widths) widths.push_back(absl::StrCat(width));
  return {{"mode", NameOf(format.mode)}, {"widths", widths}};
}

Row EvProfileRow(const control::EvProfile& profile, bool with_evs) {
  std::vector<std::string> events;
  if (profile.reports_good) events.emplace_back("good");
  if (profile.reports_bad) events.emplace_back("assumed_bad");
  std::vector<std::string> evs;
  std::vector<std::string> denied;
  for (const control::EvEntry& entry : profile.evs) {
    evs.push_back(TextOf(entry.value));
    if (entry.denied) denied.push_back(evs.back());
  }
  Row row = {
      {"mode", std::string(kEvModeNames[static_cast<int>(profile.mode)])},
      {"format",
       profile.mode == control::EvMode::kAuto ? Cell() : Cell(profile.format)},
      {"count", uint64_t{evs.size()}},
      {"min_active", uint64_t{profile.min_active}},
      {"events", events},
      {"denied", denied}};
  if (with_evs) row.emplace_back("evs", evs);
  return row;
}

// Only what is not automatic.
Row CcRow(const CongestionTuning& tuning) {
  std::vector<std::string> settings;
  const auto show = [&](const char* key, auto value, const char* unit = "") {
    if (value != 0) settings.push_back(absl::StrCat(key, "=", value, unit));
  };
  show("disable_qa", int{tuning.disable_qa});
  show("qa_gate", int{tuning.qa_gate});
  show("adjust_bytes_threshold", tuning.adjust_bytes_threshold);
  show("max_cwnd", tuning.max_cwnd);
  for (const auto& [key, field] : kCcTimes) show(key, tuning.*field, "ns");
  for (const auto& [key, field] : kCcGains) show(key, tuning.*field);
  return {{"algorithm", std::string(tuning.off ? "none" : control::kNsccName)},
          {"settings", settings}};
}

absl::Status ShowProfiles(Arguments& arguments, const Selection& selection) {
  const auto policy =
      selection.controller.folder().PolicyInForce(selection.controller.host());
  if (!policy.ok()) return policy.status();
  Table formats{"format"};
  Table evs{"ev"};
  Table ccs{"cc"};
  for (const auto& [id, one] : policy->formats)
    formats.rows.push_back(ProfileRow("format", id, one.state, FormatRow(one)));
  for (const auto& [id, one] : policy->ev_profiles)
    evs.rows.push_back(
        ProfileRow("ev", id, one.state, EvProfileRow(one, arguments.json())));
  for (const auto& [id, one] : policy->cc_profiles)
    ccs.rows.push_back(ProfileRow("cc", id, one.state, CcRow(one.tuning)));
  if (formats.rows.empty() && ccs.rows.empty())
    evs.if_empty = "There are no profiles.";
  return Print(arguments, {formats, evs, ccs});
}

absl::Status RemoveProfile(control::Policy& policy, const std::string& kind,
                           const std::string& number) {
  uint64_t id = 0;
  if ((kind != "format" && kind != "ev" && kind != "cc") ||
      !absl::SimpleAtoi(number, &id)) {
    return WrongCall("expected format, ev or cc, and then the profile's id");
  }
  const size_t removed = kind == "format" ? policy.formats.erase(id)
                         : kind == "ev"   ? policy.ev_profiles.erase(id)
                                          : policy.cc_profiles.erase(id);
  return removed != 0 ? absl::OkStatus()
                      : Error(ENOENT, "there is no ", kind, " profile ", id);
}

}  // namespace

absl::Status RunProfile(Arguments& arguments) {
  const std::vector<std::string> words = arguments.Rest();
  const absl::StatusOr<Selection> selection = Selection::Open(arguments);
  if (!selection.ok()) return selection.status();
  const auto is = [&](const char* verb, size_t operands) {
    return words.size() == 1 + operands && words[0] == verb;
  };
  absl::Status status;
  if (is("apply", 1)) {
    status = selection->controller.Change([&](control::Policy& policy) {
      return ApplyProfileFile(words[1], selection->device(), policy);
    });
  } else if (is("remove", 2)) {
    status = selection->controller.Change([&](control::Policy& policy) {
      return RemoveProfile(policy, words[1], words[2]);
    });
  } else if (!is("show", 0)) {
    status = WrongCall("expected `apply FILE`, `show` or `remove KIND ID`");
  }
  return status.ok() ? ShowProfiles(arguments, *selection) : status;
}

}  // namespace mrc::ctl
