#include "ctl/targets.h"

#include "config/quote.h"
#include "ctl/arguments.h"

namespace mrc::ctl {

std::string NameOf(const fabric::FaultTarget& target) {
  if (!target.plane) return "all";
  std::string name = absl::StrCat("plane", *target.plane);
  if (target.host) absl::StrAppend(&name, "/host", *target.host);
  if (target.t0) absl::StrAppend(&name, "/t0.", *target.t0);
  if (target.t1)
    absl::StrAppend(&name, target.t0 ? "-" : "/", "t1.", *target.t1);
  return name;
}

absl::StatusOr<fabric::FaultTarget> ParseTarget(
    const std::string& text, const fabric::AddressPlan& plan) {
  auto faults = fabric::ParseFaults(text + ":down");
  if (!faults.ok() || faults->size() != 1) {
    return WrongCall(Quote(text),
                     " is not a target; expected one like plane3, plane3/t0.1, "
                     "plane3/t1.7, plane3/t0.1-t1.7 or plane3/host1");
  }
  faults->front().text = text;
  if (absl::Status status = fabric::CheckFaults(*faults, plan); !status.ok())
    return AsWrongCall(status);
  return faults->front().target;
}

}  // namespace mrc::ctl
