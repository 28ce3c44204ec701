#include "ctl/map/history.h"

#include "controller/archive.h"
#include "controller/stored_json.h"
#include "ctl/report.h"

template <>
struct nlohmann::adl_serializer<mrc::Duration> {
  static void to_json(json& out, mrc::Duration time) { out = time.count(); }
  static void from_json(const json& in, mrc::Duration& time) {
    time = mrc::Duration(in.get<int64_t>());
  }
};

namespace mrc::ctl {
namespace {

constexpr char kHistoryName[] = "map";
// It is read until the other exists.
constexpr char kFirstVersionName[] = "map-1";

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Loop, host, plane, t1, t0)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LoopCounts, sent, lost, corrupt,
                                   lost_in_outages, full_sent, full_lost,
                                   longest_outage, recoveries, least_rtt, down,
                                   no_carrier, leads_to_plane)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Finding, target, kind, alternatives, detail)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(History::Fault, finding, first_seen_ns,
                                   last_seen_ns)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(History, totals, faults)

absl::StatusOr<History> History::Load(const control::StateFolder& folder) {
  for (const char* name : {kHistoryName, kFirstVersionName}) {
    const absl::StatusOr<std::string> text = folder.Read(name);
    if (!text.ok()) return text.status();
    if (text->empty()) continue;
    if (name == kFirstVersionName) {
      if (auto history = control::Unpack<History>(*text))
        return *std::move(history);
    }
    auto history =
        control::FromStored<History>(*text, "run `mrc_ctl map --forget`");
    if (history.ok()) return history;
    return Error(EPROTO, folder.path(), "/", name, history.status().message());
  }
  return History{};
}

absl::Status History::Add(const control::StateFolder& folder,
                          const Survey& counts,
                          const std::vector<Finding>& findings) {
  const absl::StatusOr<ProcessLock> lock = folder.Lock();
  absl::StatusOr<History> history = lock.ok() ? Load(folder) : lock.status();
  if (!history.ok()) return history.status();
  history->totals += counts;
  const int64_t now = UnixTimeNow();
  for (const Finding& finding : findings) {
    Fault& fault = history->faults[finding.target];
    fault = {finding, fault.first_seen_ns != 0 ? fault.first_seen_ns : now,
             now};
  }
  return folder.Write(kHistoryName, control::ToStored(*history));
}

absl::Status History::Clear(const control::StateFolder& folder) {
  const absl::StatusOr<ProcessLock> lock = folder.Lock();
  return lock.ok() ? folder.Write(kHistoryName, control::ToStored(History{}))
                   : lock.status();
}

}  // namespace mrc::ctl
