#include "fabric/fault.h"

#include <cerrno>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/error.h"
#include "fabric/quantity.h"

namespace mrc::fabric {
namespace {

constexpr size_t kMaxFaults = 4096;
constexpr size_t kMaxQuoted = 80;

// The Parse functions below return what was expected, or null on success.

const char* ParseValue(absl::string_view value, Fault& fault) {
  switch (fault.kind) {
    case FaultKind::kDown:
    case FaultKind::kBlackhole:
      return value.empty() ? nullptr : "no value after down or blackhole";
    case FaultKind::kDelay:
    case FaultKind::kFlap:
      fault.period = ParseTime(value).value_or(0ns);
      return fault.period > 0ns ? nullptr
                                : "a time above zero, such as =200us or =100ms";
    case FaultKind::kRate:
      fault.rate = ParseRate(value).value_or(Rate());
      return fault.rate > Rate()
                 ? nullptr
                 : "bits per second with K, M or G, such as rate=1G";
    case FaultKind::kMtu:
      return absl::SimpleAtoi(value, &fault.mtu) && fault.mtu > 0
                 ? nullptr
                 : "a size in bytes, such as mtu=1500";
    default:
      fault.probability = ParseShare(value).value_or(2);
      return fault.probability <= 1 ? nullptr
                                    : "a share from 0% to 100%, such as =1%";
  }
}

const char* ParseKind(absl::string_view text, Fault& fault) {
  static constexpr std::pair<const char*, FaultKind> kKinds[] = {
      {"down", FaultKind::kDown}, {"blackhole", FaultKind::kBlackhole},
      {"loss", FaultKind::kLoss}, {"corrupt", FaultKind::kCorrupt},
      {"dup", FaultKind::kDup},   {"trim", FaultKind::kTrim},
      {"ecn", FaultKind::kEcn},   {"delay", FaultKind::kDelay},
      {"rate", FaultKind::kRate}, {"mtu", FaultKind::kMtu},
      {"flap", FaultKind::kFlap}};
  const std::pair<absl::string_view, absl::string_view> parts =
      absl::StrSplit(text, absl::MaxSplits('=', 1));
  for (const auto& [name, kind] : kKinds) {
    if (absl::StripAsciiWhitespace(parts.first) != name) continue;
    fault.kind = kind;
    return ParseValue(absl::StripAsciiWhitespace(parts.second), fault);
  }
  return "a kind: down, blackhole, loss=1%, corrupt=1%, dup=1%, trim=1%, "
         "ecn=5%, delay=200us, rate=1G, mtu=1500 or flap=100ms";
}

const char* ParseWindow(absl::string_view text, Fault& fault) {
  const size_t dash = text.find('-');
  const auto start = ParseTime(text.substr(0, dash));
  const auto end = dash == absl::string_view::npos
                       ? Duration::max()
                       : ParseTime(text.substr(dash + 1));
  if (!start || !end) return "times with units, such as @1s or @500ms-3s";
  fault.start = *start;
  fault.end = *end;
  return *start < *end ? nullptr : "an end that is after the start";
}

const char* ParseFault(absl::string_view text, Fault& fault) {
  const size_t colon = text.find(':');
  if (colon == absl::string_view::npos) {
    return "TARGET:KIND[@START[-END]], such as plane3:blackhole@1s-3s";
  }
  const std::optional<Part> target = Part::Parse(text.substr(0, colon));
  if (!target)
    return "a target: all, plane3, plane3/t0.1, plane3/t1.7, plane3/t0.1-t1.7 "
           "or plane3/host1";
  fault.target = *target;
  text.remove_prefix(colon + 1);
  const size_t at = text.find('@');
  const char* expected = ParseKind(text.substr(0, at), fault);
  if (expected != nullptr || at == absl::string_view::npos) return expected;
  return ParseWindow(text.substr(at + 1), fault);
}

// No fault begins with a digit, so the comma of 1,5% is part of one.
struct CommaBetweenFaults {
  static absl::string_view Find(absl::string_view text, size_t at) {
    for (; at < text.size(); ++at) {
      if (text[at] == ',' &&
          (at + 1 == text.size() || !absl::ascii_isdigit(text[at + 1]))) {
        break;
      }
    }
    return text.substr(at, 1);
  }
};

}  // namespace

absl::StatusOr<std::vector<Fault>> ParseFaults(absl::string_view text) {
  std::vector<Fault> faults;
  for (absl::string_view one :
       absl::StrSplit(text, CommaBetweenFaults(), absl::SkipWhitespace())) {
    if (faults.size() == kMaxFaults) {
      return Error(E2BIG, "more than ", kMaxFaults,
                   " faults; list fewer, or use flap for one that repeats");
    }
    Fault& fault = faults.emplace_back();
    fault.text = std::string(absl::StripAsciiWhitespace(one));
    if (const char* expected = ParseFault(FoldCase(fault.text), fault)) {
      return Error(EINVAL, "fault \"", fault.text.substr(0, kMaxQuoted),
                   "\": expected ", expected);
    }
  }
  return faults;
}

absl::Status CheckFaults(const std::vector<Fault>& faults,
                         const AddressPlan& plan,
                         std::optional<int> host_count) {
  for (const Fault& fault : faults) {
    const absl::Status status = fault.target.Check(plan, host_count);
    if (!status.ok())
      return Error(EINVAL, "fault \"", fault.text, "\": ", status.message());
  }
  return absl::OkStatus();
}

}  // namespace mrc::fabric
