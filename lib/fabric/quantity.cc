#include "fabric/quantity.h"

#include <cmath>
#include <initializer_list>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace mrc::fabric {
namespace {

using Units = std::initializer_list<std::pair<absl::string_view, double>>;

// A number, then one of `units`, which together come to at most `most`.
std::optional<double> ParseQuantity(absl::string_view text, Units units,
                                    double most) {
  const std::string lower = FoldCase(absl::StripAsciiWhitespace(text));
  for (const auto& [suffix, scale] : units) {
    absl::string_view number = lower;
    double value = 0;
    if (absl::ConsumeSuffix(&number, suffix) &&
        absl::SimpleAtod(number, &value) && value >= 0 &&
        value * scale <= most) {
      return value * scale;
    }
  }
  return std::nullopt;
}

std::optional<Duration> ParseDuration(absl::string_view text, Units units) {
  constexpr double kYear = 365 * 86400e9;
  const auto nanoseconds = ParseQuantity(text, units, kYear);
  if (!nanoseconds) return std::nullopt;
  return Duration(std::llround(*nanoseconds));
}

}  // namespace

std::string FoldCase(absl::string_view text) {
  return absl::AsciiStrToLower(
      absl::StrReplaceAll(text, {{"B/s", "byte/s"}, {"Bps", "byte/s"}}));
}

std::optional<Duration> ParseTime(absl::string_view text) {
  if (absl::StripAsciiWhitespace(text) == "0") return Duration{};
  // The micro sign and the Greek letter look alike.
  return ParseDuration(text, {{"ns", 1},
                              {"us", 1e3},
                              {"\u00b5s", 1e3},
                              {"\u03bcs", 1e3},
                              {"usec", 1e3},
                              {"ms", 1e6},
                              {"msec", 1e6},
                              {"s", 1e9},
                              {"sec", 1e9},
                              {"min", 60e9},
                              {"h", 3600e9},
                              {"d", 86400e9}});
}

std::optional<Duration> ParseSeconds(absl::string_view text) {
  const std::optional<Duration> time = ParseTime(text);
  return time ? time : ParseDuration(text, {{"", 1e9}, {"m", 60e9}});
}

std::optional<Rate> ParseRate(absl::string_view text) {
  const std::string lower = FoldCase(absl::StripAsciiWhitespace(text));
  for (const auto& [unit, bits] : Units{{"", 1},
                                        {"bps", 1},
                                        {"b/s", 1},
                                        {"bit", 1},
                                        {"bit/s", 1},
                                        {"byte/s", 8}}) {
    absl::string_view amount = lower;
    if (!absl::ConsumeSuffix(&amount, unit)) continue;
    const double count =
        ParseQuantity(amount, {{"k", 1e3}, {"m", 1e6}, {"g", 1e9}, {"t", 1e12}},
                      1e18 / bits)
            .value_or(0);
    if (count >= 1e3) return Rate::BitsPerSecond(count * bits);
  }
  return std::nullopt;
}

std::optional<double> ParseShare(absl::string_view text) {
  return ParseQuantity(text, {{"%", 0.01}}, 1);
}

std::optional<uint64_t> ParseSize(absl::string_view text) {
  const auto bytes = ParseQuantity(text,
                                   {{"", 1},
                                    {"b", 1},
                                    {"kb", 1e3},
                                    {"mb", 1e6},
                                    {"gb", 1e9},
                                    {"k", 0x1p10},
                                    {"m", 0x1p20},
                                    {"g", 0x1p30},
                                    {"ki", 0x1p10},
                                    {"mi", 0x1p20},
                                    {"gi", 0x1p30},
                                    {"kib", 0x1p10},
                                    {"mib", 0x1p20},
                                    {"gib", 0x1p30}},
                                   0x1p50);
  if (!bytes) return std::nullopt;
  return std::llround(*bytes);
}

}  // namespace mrc::fabric
