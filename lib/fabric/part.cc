#include "fabric/part.h"

#include <cerrno>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/error.h"

namespace mrc::fabric {
namespace {

// Takes `name` and the index after it from the front of `text`.
bool ConsumeIndex(absl::string_view& text, absl::string_view name,
                  std::optional<int>& index) {
  absl::string_view rest = text;
  if (index || !absl::ConsumePrefix(&rest, name)) return false;
  const absl::string_view digits =
      rest.substr(0, rest.find_first_not_of("0123456789"));
  int value = 0;
  if (!absl::SimpleAtoi(digits, &value)) return false;
  index = value;
  text = rest.substr(digits.size());
  return true;
}

}  // namespace

std::optional<Part> Part::Parse(absl::string_view text) {
  const std::string lower =
      absl::AsciiStrToLower(absl::StripAsciiWhitespace(text));
  absl::string_view rest = lower;
  Part part;
  if (rest == "all") return part;
  if (!ConsumeIndex(rest, "plane", part.plane) &&
      !ConsumeIndex(rest, "p", part.plane))
    return std::nullopt;
  while (!rest.empty()) {
    const bool joined =
        absl::ConsumePrefix(&rest, "/") || absl::ConsumePrefix(&rest, "-");
    if (!joined || !(ConsumeIndex(rest, "t0.", part.t0) ||
                     ConsumeIndex(rest, "t1.", part.t1) ||
                     ConsumeIndex(rest, "host", part.host))) {
      return std::nullopt;
    }
  }
  if (part.host && part.t1) return std::nullopt;

  return part;
}

std::string Part::Name() const {
  std::string within = host ? absl::StrCat("host", *host)
                       : t0 ? absl::StrCat("t0.", *t0)
                            : "";
  if (t1) absl::StrAppend(&within, t0 ? "-" : "", "t1.", *t1);
  if (!plane) return within.empty() ? "all" : within;
  return absl::StrCat("plane", *plane, within.empty() ? "" : "/", within);
}

bool Part::IsOn(const Route& route) const {
  return (!plane || *plane == route.plane.index()) &&
         (!t1 || *t1 == route.t1) &&
         (!t0 || *t0 == route.source_t0 || *t0 == route.dest_t0) &&
         (!host || *host == route.source_host || *host == route.dest_host);
}

absl::Status Part::Check(const AddressPlan& plan,
                         std::optional<int> host_count) const {
  const int hosts = host_count.value_or(1 << plan.host_bits);
  const struct {
    const char* what;
    std::optional<int> index;
    int count;
  } parts[] = {{"planes", plane, plan.planes},
               {"T0 switches", t0, plan.T0Of(hosts - 1) + 1},
               {"T1 switches", t1, plan.t1_per_plane},
               {"hosts", host, hosts}};
  for (const auto& part : parts) {
    if (part.index.value_or(0) < part.count) continue;
    return Error(EINVAL, "this fabric's ", part.what, " are numbered 0 to ",
                 part.count - 1);
  }
  if (host && t0 && *t0 != plan.T0Of(*host))
    return Error(EINVAL, "host", *host, " is on t0.", plan.T0Of(*host));
  return absl::OkStatus();
}

}  // namespace mrc::fabric
