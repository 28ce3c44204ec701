#include "lab/options.h"

#include <cerrno>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/error.h"
#include "config/quote.h"
#include "console/command_line.h"
#include "fabric/fault.h"
#include "lab/switch_tables.h"

namespace mrc::lab {
namespace {

constexpr char kCommandList[] = "up, exec, fault, heal, status or down";

// What follows the host of `exec` is the program's.
bool EndsOwnWords(const std::vector<std::string>& operands) {
  return operands.size() == 2 && operands[0] == "exec";
}

std::optional<Command> CommandNamed(const std::string& word) {
  for (const auto& [name, command] :
       {std::pair("up", Command::kUp), std::pair("exec", Command::kExec),
        std::pair("fault", Command::kFault), std::pair("heal", Command::kHeal),
        std::pair("status", Command::kStatus),
        std::pair("down", Command::kDown)}) {
    if (word == name) return command;
  }
  return std::nullopt;
}

absl::Status TakeArguments(std::span<const std::string> arguments,
                           Options& options) {
  if (options.command == Command::kExec) {
    if (options.program.empty()) {
      return Error(EINVAL,
                   "expected a host and a command, such as `mrc_lab "
                   "exec host0 mrc_perf`");
    }
    options.host = arguments.front();
  } else if (options.command == Command::kFault) {
    options.faults = absl::StrJoin(arguments, ",");
    const auto faults = fabric::ParseFaults(options.faults);
    if (!faults.ok() || !faults->empty()) return faults.status();
    return Error(EINVAL, "expected a fault, such as plane3:blackhole@1s-3s");
  } else if (!arguments.empty()) {
    return Error(EINVAL, "unexpected ", Quote(arguments.front()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ParseOptions(std::span<char*> words, Options& options) {
  CommandLine line(words, "h,help version json hosts=", EndsOwnWords);
  const std::span rest = words.subspan(line.taken());
  const bool dashes = !rest.empty() && absl::string_view(rest.front()) == "--";
  options.program = rest.subspan(dashes ? 1 : 0);

  options.json = line.Flag("--json");
  if (const bool help = line.Flag("--help"); help || line.Flag("--version")) {
    options.command = help ? Command::kHelp : Command::kVersion;
    return absl::OkStatus();
  }
  const std::optional<int64_t> hosts = line.Number("--hosts", 1, kMaxHosts);
  const std::vector<std::string> plain = line.Rest();
  if (absl::Status status = line.Finish(); !status.ok()) return status;
  if (plain.empty()) return Error(EINVAL, "expected ", kCommandList);
  const std::optional<Command> command = CommandNamed(plain.front());
  if (!command) {
    return Error(EINVAL, "unknown command ", Quote(plain.front()),
                 "; expected ", kCommandList);
  }
  options.command = *command;
  if (hosts && command != Command::kUp) {
    return Error(EINVAL, "only `up` takes --hosts");
  }
  options.hosts = static_cast<int>(hosts.value_or(options.hosts));
  return TakeArguments(std::span(plain).subspan(1), options);
}

const char* HelpText() {
  return R"(Usage: mrc_lab COMMAND [--json]

An SRv6 fabric of 8 planes and 256 paths on this machine. Hosts are network
namespaces, links are veths, and switches are an eBPF program. It needs root.

  up [--hosts N]        Build a lab of 1 to 32 hosts (2).
  exec HOST COMMAND...  Run a command on host0, host1... with its device set up,
                        or on `fabric`, which has the switches' interfaces.
  fault FAULTS          Add faults: TARGET:KIND[@START[-END]], joined by commas.
                        Their times count from now.
  heal                  Remove every fault, and bring every link up.
  status                Show the hosts, the faults and the counters.
  down                  End what runs in the lab, and remove it.

  --json                Print JSON. Except after down and exec, it is the status.
  --help, --version

Targets  all  plane3  plane3/t0.1  plane3/t1.7  plane3/t0.1-t1.7  plane3/host1
Kinds    down  blackhole  flap=100ms  loss=1%  corrupt=0.1%  dup=1%  trim=1%
         ecn=5%  delay=200us  rate=1G  mtu=1500

Example:
  mrc_lab up
  mrc_lab exec host1 mrc_perf &
  mrc_lab fault plane3:blackhole@1s-3s
  mrc_lab exec host0 mrc_perf --verify -D 4 --plane_interval 0.5 host1
  mrc_lab exec fabric ip link set p3-t0.1-t1.7 down
  mrc_lab status
  mrc_lab down

Each MRC_RUNTIME_DIR has a lab of its own. The exit status is 0 for success, 1
for a failure and 2 for a wrong call; that of exec is its command's.
)";
}

}  // namespace mrc::lab
