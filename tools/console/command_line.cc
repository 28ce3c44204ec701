#include "console/command_line.h"

#include <utility>

#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "config/quote.h"
#include "fabric/quantity.h"

namespace mrc {
namespace {

constexpr char kWrongCallMark[] = "mrc/wrong-call";

bool IsFlag(const std::string& word) { return absl::StartsWith(word, "-"); }

}  // namespace

absl::Status AsWrongCall(absl::Status status) {
  status.SetPayload(kWrongCallMark, absl::Cord());
  return status;
}

bool IsWrongCall(const absl::Status& status) {
  return status.GetPayload(kWrongCallMark).has_value();
}

bool CommandLine::Flag(const char* name) {
  bool found = false;
  for (std::optional<std::string>& word : words_) {
    if (word != name) continue;
    word.reset();
    found = true;
  }
  return found;
}

std::vector<std::string> CommandLine::Texts(const char* name,
                                            const std::string& expected) {
  const std::string joined = absl::StrCat(name, "=");
  std::vector<std::string> values;
  for (auto at = words_.begin(); at != words_.end(); ++at) {
    const std::string word = at->value_or("");
    if (absl::StartsWith(word, joined)) {
      values.push_back(word.substr(joined.size()));
    } else if (word != name) {
      continue;
    } else if (at + 1 == words_.end() ||
               absl::StartsWith(at[1].value_or("--"), "--")) {
      status_.Update(WrongCall(name, " needs a value",
                               expected.empty() ? "" : "; expected ",
                               expected));
    } else {
      values.push_back(std::exchange(at[1], std::nullopt).value_or(""));
    }
    at->reset();
  }
  return values;
}

std::optional<std::string> CommandLine::Text(const char* name,
                                             const std::string& expected) {
  const std::vector<std::string> values = Texts(name, expected);
  if (values.size() > 1) status_.Update(WrongCall(name, " is given twice"));
  if (values.empty()) return std::nullopt;
  return values.front();
}

std::optional<int64_t> CommandLine::Number(const char* name, int64_t min,
                                           int64_t max) {
  const std::string expected = absl::StrCat("a number from ", min, " to ", max);
  const std::optional<std::string> text = Text(name, expected);
  if (!text) return std::nullopt;
  if (int64_t value = 0;
      absl::SimpleAtoi(*text, &value) && value >= min && value <= max)
    return value;
  Refuse(name, *text, expected);
  return std::nullopt;
}

std::optional<Duration> CommandLine::Time(const char* name, Duration min,
                                          Duration max) {
  const std::string expected =
      absl::StrCat("a time from ", min / 1us / 1e3, "ms to ", max / 1s, "s");
  const std::optional<std::string> text = Text(name, expected);
  if (!text) return std::nullopt;
  const std::optional<Duration> time = fabric::ParseSeconds(*text);
  if (time && *time >= min && *time <= max) return time;
  Refuse(name, *text, expected);
  return std::nullopt;
}

void CommandLine::Refuse(const char* name, const std::string& value,
                         const std::string& expected) {
  status_.Update(
      WrongCall(name, " is ", Quote(value), "; expected ", expected));
}

std::vector<std::string> CommandLine::Rest() {
  std::vector<std::string> rest;
  for (std::optional<std::string>& word : words_) {
    if (!word || IsFlag(*word)) continue;
    rest.push_back(*word);
    word.reset();
  }
  return rest;
}

absl::Status CommandLine::Finish() const {
  if (!status_.ok()) return status_;
  for (const std::optional<std::string>& word : words_) {
    if (!word) continue;
    return WrongCall(IsFlag(*word) ? "unknown flag " : "unexpected ",
                     Quote(*word));
  }
  return absl::OkStatus();
}

}  // namespace mrc
