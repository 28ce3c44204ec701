#include "console/command_line.h"

#include <getopt.h>

#include <algorithm>
#include <climits>

#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "config/quote.h"
#include "fabric/quantity.h"

namespace mrc {
namespace {

constexpr char kWrongCallMark[] = "mrc/wrong-call";

// What getopt_long is given. A flag's code is its letter, or else follows them
// all.
struct Syntax {
  explicit Syntax(absl::string_view flags)
      : names(absl::StrSplit(flags, ' ', absl::SkipEmpty())) {
    for (std::string& name : names) {
      const bool takes_value = name.ends_with('=');
      if (takes_value) name.pop_back();
      int code = UCHAR_MAX + 1 + static_cast<int>(options.size());
      if (name[1] == ',') {
        code = static_cast<unsigned char>(name[0]);
        letters += name.substr(0, 1) + (takes_value ? ":" : "");
        name.erase(0, 2);
      }
      options.push_back({name.c_str(),
                         takes_value ? required_argument : no_argument, nullptr,
                         code});
    }
    options.push_back({});
  }

  std::optional<CommandLine::Given> Find(int code) const {
    const option& flag = *std::ranges::find(options.begin(), options.end() - 1,
                                            code, &option::val);
    if (flag.name == nullptr) return std::nullopt;
    const std::string name = absl::StrCat("--", flag.name);
    return {
        {name,
         code > UCHAR_MAX ? name : std::string{'-', static_cast<char>(code)},
         ""}};
  }

  // The flags of which `word` is the start, if there are several.
  std::string Candidates(absl::string_view word) const {
    word = word.substr(0, word.find('='));
    std::vector<std::string> found;
    for (const std::string& name : names) {
      if (absl::StartsWith("--" + name, word)) found.push_back("--" + name);
    }
    return found.size() > 1 ? absl::StrJoin(found, " or ") : "";
  }

  std::vector<std::string> names;
  std::string letters =
      "-:";  // Operands come in their turn, and errors are ours to print.
  std::vector<option> options;
};

}  // namespace

absl::Status AsWrongCall(absl::Status status) {
  status.SetPayload(kWrongCallMark, absl::Cord());
  return status;
}

bool IsWrongCall(const absl::Status& status) {
  return status.GetPayload(kWrongCallMark).has_value();
}

CommandLine::CommandLine(std::span<char*> words, absl::string_view flags,
                         Ends ends) {
  constexpr int kOperand = 1;
  const Syntax syntax(flags);
  std::vector<char*> argv = {program_invocation_name};
  argv.insert(argv.end(), words.begin(), words.end());
  const auto argc = static_cast<int>(argv.size());
  const auto ended = [&] { return ends != nullptr && ends(operands_); };
  for (optind = 0; !ended();) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has started.
    const int code = getopt_long(argc, argv.data(), syntax.letters.c_str(),
                                 syntax.options.data(), nullptr);
    if (code == -1) break;
    std::optional<Given> flag =
        syntax.Find(code == '?' || code == ':' ? optopt : code);
    if (code == kOperand) {
      operands_.emplace_back(optarg);
    } else if (const std::string candidates =
                   !flag && optopt == 0 ? syntax.Candidates(argv[optind - 1])
                                        : "";
               !candidates.empty()) {
      status_.Update(
          WrongCall(Quote(argv[optind - 1]), " could be ", candidates));
    } else if (!flag) {
      status_.Update(WrongCall(
          "unknown flag ",
          Quote(optopt != 0 ? std::string{'-', static_cast<char>(optopt)}
                            : argv[optind - 1])));
    } else if (code == '?') {
      status_.Update(WrongCall(flag->spelling, " takes no value"));
    } else if (code == ':' ||
               (optarg == argv[optind - 1] && absl::StartsWith(optarg, "--"))) {
      status_.Update(WrongCall(flag->spelling, " needs a value"));
      if (code != ':') --optind;  // That word is a flag.
    } else {
      flag->value = optarg != nullptr ? optarg : "";
      given_.push_back(*std::move(flag));
    }
  }
  while (optind < argc && !ended()) operands_.emplace_back(argv[optind++]);
  taken_ = optind - 1;
}

bool CommandLine::Flag(const char* name) { return !Texts(name).empty(); }

std::vector<std::string> CommandLine::Texts(const char* name,
                                            const std::string& expected) {
  if (!expected.empty() &&
      status_.message() == absl::StrCat(name, " needs a value")) {
    status_ = WrongCall(status_.message(), "; expected ", expected);
  }
  std::vector<std::string> values;
  for (Given& flag : given_) {
    if (flag.name != name) continue;
    flag.read = true;
    values.push_back(flag.value);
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

std::optional<std::string> CommandLine::Next() {
  if (operands_.empty()) return std::nullopt;
  std::string first = operands_.front();
  operands_.erase(operands_.begin());
  return first;
}

absl::Status CommandLine::Finish() const {
  if (!status_.ok()) return status_;
  for (const Given& flag : given_) {
    if (!flag.read) return WrongCall("this command does not take ", flag.name);
  }
  return operands_.empty() ? absl::OkStatus()
                           : WrongCall("unexpected ", Quote(operands_[0]));
}

}  // namespace mrc
