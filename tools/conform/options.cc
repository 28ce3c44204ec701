#include "options.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "console/command_line.h"

namespace mrc::conform {
namespace {

// Tests count on a device's longest timer, 17 s, not running out meanwhile.
constexpr Duration kLongestTimeout = 15s;

absl::Status ReadRun(CommandLine& line, Options& options) {
  options.self = line.Flag("--self");
  options.device = line.Text("--device");
  options.agent = line.Text("--agent").value_or("");
  options.profile = line.Text("--profile").value_or("");
  options.junit = line.Text("--junit").value_or("");
  options.evidence = line.Text("--evidence").value_or(options.evidence);
  options.patience =
      line.Time("--timeout", 100ms, kLongestTimeout).value_or(options.patience);
  for (const CommandLine::Given& flag : line.given()) {
    if (flag.name == "--json" || flag.name == "--junit") continue;
    absl::StrAppend(&options.rerun, " ", flag.name,
                    flag.name == "--self" ? "" : " " + ShellWord(flag.value));
  }
  if (options.self == options.agent.empty()) return absl::OkStatus();
  return WrongCall("run takes either --self or --agent COMMAND");
}

// The variables that set up the tester's device, and the command.
std::string Invocation(const char* program) {
  std::string line;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string variable = *entry;
    const size_t value = variable.find('=') + 1;
    if (!absl::StartsWith(variable, "MRC_")) continue;
    absl::StrAppend(&line, variable.substr(0, value),
                    ShellWord(variable.substr(value)), " ");
  }
  return absl::StrCat(line, ShellWord(program), " run");
}

}  // namespace

std::string ShellWord(const std::string& text) {
  const bool plain = std::all_of(text.begin(), text.end(), [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("%+,-./:@_", c);
  });
  if (plain && !text.empty()) return text;
  return absl::StrCat("'", absl::StrReplaceAll(text, {{"'", "'\\''"}}), "'");
}

absl::StatusOr<Options> ParseOptions(int argc, char** argv) {
  Options options;
  options.rerun = Invocation(argv[0]);
  CommandLine line({argv + 1, argv + argc},
                   "h,help version json self d,device= agent= profile= "
                   "timeout= junit= evidence= udp-port=");
  if (const bool help = line.Flag("--help"); help || line.Flag("--version")) {
    options.command = help ? Command::kHelp : Command::kVersion;
    return options;
  }
  options.json = line.Flag("--json");
  const std::optional<std::string> command = line.Next();
  options.operands = line.Rest();
  absl::Status status = line.status();
  if (command == "run") {
    options.command = Command::kRun;
    status.Update(ReadRun(line, options));
  } else if (command == "list") {
    options.command = Command::kList;
  } else if (command == "check") {
    options.command = Command::kCheck;
    options.udp_port = line.Number("--udp-port", 1, UINT16_MAX);
    if (options.operands.size() != 1)
      status.Update(WrongCall("check takes one capture file"));
  } else {
    status.Update(WrongCall("the commands are run, list and check",
                            command ? ", not '" + *command + "'" : ""));
  }
  status.Update(line.Finish());
  if (!status.ok()) return status;
  return options;
}

const char* Help() {
  return R"(Usage: mrc_conform run (--self | --agent COMMAND) [OPTION...] [TEST...]
       mrc_conform list [TEST...]
       mrc_conform check [--udp-port N] FILE

Tests an MRC device against the specification, clause by clause, or checks a
capture. A TEST is a name from 'list', or a clause such as 7.5.2.

  mrc_conform run --self
  MRC_CONFIG=tester.toml mrc_conform run --agent 'ssh dut mrc_conform_agent'
  mrc_conform check lab.pcapng

run:
  --self             test this library, on the local link
  -d, --device NAME  the tester's own device in MRC_CONFIG (the first)
  --agent COMMAND    a shell command that starts mrc_conform_agent on the device
  --profile FILE     the device's optional features, in TOML
  --timeout TIME     how long to wait for any one reply (5s); a test may take
                     12 times that
  --evidence FOLDER  for the capture of each failed or inconclusive test
                     (mrc_conform-evidence)
  --junit FILE       also write a JUnit report
check:
  --udp-port N       MRC's port in FILE (4971 or 4791); '-' is standard input
all:
  --json             print JSON in place of text
  -h, --help
  --version

The exit status is 0 if nothing failed, 1 if something did, and 2 for a wrong
call.
)";
}

}  // namespace mrc::conform
