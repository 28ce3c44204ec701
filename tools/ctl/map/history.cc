#include "ctl/map/history.h"

#include "controller/archive.h"
#include "ctl/report.h"

namespace mrc::ctl {
namespace {

// The number names the layout.
constexpr char kHistoryName[] = "map-1";

}  // namespace

absl::StatusOr<History> History::Load(const control::StateFolder& folder) {
  const absl::StatusOr<std::string> bytes = folder.Read(kHistoryName);
  if (!bytes.ok()) return bytes.status();
  if (bytes->empty()) return History{};
  if (auto history = control::Unpack<History>(*bytes))
    return *std::move(history);
  return Error(EPROTO, folder.path(), "/", kHistoryName,
               " is damaged; run `mrc_ctl map --forget`");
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
  return folder.Write(kHistoryName, control::Pack(*history));
}

absl::Status History::Clear(const control::StateFolder& folder) {
  const absl::StatusOr<ProcessLock> lock = folder.Lock();
  return lock.ok() ? folder.Write(kHistoryName, "") : lock.status();
}

}  // namespace mrc::ctl
