#include "cli/values.h"

#include <bit>
#include <cerrno>
#include <span>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/error.h"
#include "fabric/quantity.h"

namespace mrc::perf {
namespace {

// The word's place in the list, in any case and with - for _.
template <typename Enum>
absl::StatusOr<Enum> ReadWord(absl::string_view text,
                              std::span<const char* const> words) {
  const std::string wanted = absl::StrReplaceAll(text, {{"-", "_"}});
  for (size_t i = 0; i < words.size(); ++i) {
    if (absl::EqualsIgnoreCase(wanted, words[i])) return static_cast<Enum>(i);
  }
  return Error(EINVAL, absl::StrJoin(words.first(words.size() - 1), ", "),
               " or ", words.back());
}

}  // namespace

absl::StatusOr<uint64_t> ReadInteger(absl::string_view text, uint64_t most) {
  uint64_t value = 0;
  if (!absl::SimpleAtoi(text, &value)) return Error(EINVAL, "a whole number");
  if (value > most) return Error(EINVAL, "at most ", most);
  return value;
}

absl::StatusOr<uint64_t> ReadSize(absl::string_view text) {
  const std::optional<uint64_t> bytes = fabric::ParseSize(text);
  const bool part_of_a_byte =
      absl::StrContains(text, '.') && !absl::ascii_isalpha(text.back());
  if (!bytes || part_of_a_byte) {
    return Error(EINVAL, "a number of bytes, such as 4096, 64K or 2G");
  }
  return *bytes;
}

absl::StatusOr<uint32_t> ReadMtu(absl::string_view text) {
  const uint64_t bytes = ReadSize(text).value_or(0);
  if (bytes < 256 || bytes > 4096 || !std::has_single_bit(bytes)) {
    return Error(EINVAL, "256, 512, 1024, 2048 or 4096");
  }
  return static_cast<uint32_t>(bytes);
}

absl::StatusOr<double> ReadAmount(absl::string_view text) {
  double value = 0;
  if (!absl::SimpleAtod(text, &value) || !(value >= 0 && value <= 1e15)) {
    return Error(EINVAL, "a number with no sign or unit, such as 2.5");
  }
  return value;
}

absl::StatusOr<double> ReadSeconds(absl::string_view text) {
  const double seconds = ReadMargin(text).value_or(0);
  if (seconds < 0.01) return Error(EINVAL, "a number of seconds, from 0.01");
  return seconds;
}

absl::StatusOr<double> ReadMargin(absl::string_view text) {
  if (const auto time = fabric::ParseSeconds(text)) return *time / 1.0s;
  // A bare number may be longer than the year that a time with a unit can be.
  const double seconds = ReadAmount(text).value_or(-1);
  if (seconds < 0 || seconds > 1e9) return Error(EINVAL, "a number of seconds");
  return seconds;
}

absl::StatusOr<double> ReadRateUnit(absl::string_view text) {
  if (text == "g" || text == "M") return RateUnit::Of(text == "g").bytes;
  if (text == "p") return 0.0;
  return Error(EINVAL, "g (Gb/s), M (MiB/s) or p (messages a second)");
}

absl::StatusOr<std::string> ReadName(absl::string_view text) {
  if (text.empty()) return Error(EINVAL, "a file name");
  return std::string(text);
}

absl::StatusOr<Pattern> ReadPattern(absl::string_view text) {
  return ReadWord<Pattern>(text, kPatternNames);
}

absl::StatusOr<Figure> ReadFigure(absl::string_view text) {
  constexpr const char* kNames[] = {"bandwidth", "message_rate", "latency"};
  return ReadWord<Figure>(text, kNames);
}

}  // namespace mrc::perf
