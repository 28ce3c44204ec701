#include "cli/options.h"

#include <algorithm>
#include <cerrno>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "base/error.h"
#include "cli/flags.h"
#include "connect/host_name.h"
#include "console/command_line.h"

namespace mrc::perf {
namespace {

// Flags as Flag::Spelling writes them.
using Given = std::set<std::string>;

constexpr double kEndlessRowSeconds = 5;

absl::Status Apply(const CommandLine::Given& given, Options& options) {
  const Flag& flag =
      *std::ranges::find(Flags(), given.spelling, &Flag::Spelling);
  if (flag.owner == Owner::kNobody) {
    return Error(EINVAL, given.spelling, " ", flag.help, "; leave it out");
  }
  if (absl::Status status = flag.apply(given.value, options); !status.ok()) {
    return Error(EINVAL, given.spelling, " '", given.value, "': expected ",
                 status.message());
  }
  if (flag.owner == Owner::kClient)
    absl::StrAppend(&options.client_flags, " ", given.spelling);
  return absl::OkStatus();
}

std::string FlagList() {
  std::string list;
  for (const Flag& flag : Flags()) {
    if (flag.letter != '\0') list += {flag.letter, ','};
    absl::StrAppend(&list, flag.name, flag.value != nullptr ? "= " : " ");
  }
  return list;
}

absl::Status ReadWords(std::vector<std::string> words, const Given& given,
                       Options& options) {
  if (!words.empty() && (words[0] == "write_bw" || words[0] == "write_lat")) {
    options.test.latency = words[0] == "write_lat";
    words.erase(words.begin());
  }
  if (words.empty()) return absl::OkStatus();
  if (words.size() > 1 || options.self || absl::EndsWith(words[0], "_bw") ||
      absl::EndsWith(words[0], "_lat")) {
    return Error(EINVAL, "unexpected '", words[0],
                 "': give write_bw or write_lat, then one server or --self");
  }
  return connect::SplitHost(words[0], given.contains("-p"), options.host,
                            options.port);
}

absl::Status JoinLauncher(const Given& given, Options& options) {
  if (!options.self && !given.contains("--no_launcher")) {
    auto job = FindJob();
    if (!job.ok()) return job.status();
    options.job = *std::move(job);
  }
  if (options.job) {
    options.test.traffic.ranks = options.job->ranks;
  } else if (given.contains("--pattern")) {
    return Error(EINVAL,
                 "--pattern needs two ranks or more; start mrc_perf "
                 "with mpirun or srun, and without --self");
  }
  return absl::OkStatus();
}

absl::Status CheckConflicts(const Given& given) {
  constexpr struct {
    const char* one;
    const char* other;
    const char* both;
  } kConflicts[] = {
      {"-n", "-D", "say when to stop"},
      {"-n", "--run_infinitely", "say when to stop"},
      {"-s", "-a", "give the size"},
      {"--use_cuda", "--use_cuda_bus_id", "name the GPU"},
      {"--use_cuda", "--use_hugepages", "choose the memory"},
      {"--use_cuda_bus_id", "--use_hugepages", "choose the memory"},
      {"--json", "--output", "say what to print"}};
  for (const auto& [one, other, both] : kConflicts) {
    if (given.contains(one) && given.contains(other)) {
      return Error(EINVAL, one, " and ", other, " both ", both, "; give one");
    }
  }
  return absl::OkStatus();
}

absl::Status CheckRole(const Given& given, const Options& options) {
  if (options.role() == Role::kServer) return absl::OkStatus();
  for (const Flag& flag : Flags()) {
    if (flag.owner == Owner::kServer && given.contains(flag.Spelling())) {
      return Error(EINVAL, flag.Spelling(), " is for a server only");
    }
  }
  if (options.port == 0 && !options.self) {
    return Error(EINVAL, "-p 0 is for a server; give ",
                 options.job ? "all ranks one port" : "the port that it shows");
  }
  if (!options.format.Suits(options.test.latency)) {
    return Error(EINVAL, "--output names a figure that ",
                 options.test.TestName(), " does not have");
  }
  if (options.test.latency && (given.contains("-w") || given.contains("-y"))) {
    return Error(EINVAL, "-w and -y are for write_bw only");
  }
  return absl::OkStatus();
}

void FillDefaults(const Given& given, Parameters& test) {
  if (!given.contains("-s")) test.size = test.latency ? 2 : 65536;
  if (!given.contains("-n")) test.iterations = test.latency ? 1000 : 5000;
  if (!given.contains("-D") && test.endless) test.seconds = kEndlessRowSeconds;
}

}  // namespace

absl::StatusOr<Options> ParseOptions(int argc, char** argv) {
  Options options;
  Given given;
  CommandLine line({argv + 1, argv + argc}, FlagList());
  absl::Status status = line.status();
  for (const CommandLine::Given& flag : line.given()) {
    status.Update(Apply(flag, options));
    given.insert(flag.spelling);
  }
  if (!status.ok()) return status;
  if (options.help || options.version) return options;

  status = ReadWords(line.Rest(), given, options);
  status.Update(JoinLauncher(given, options));
  status.Update(CheckConflicts(given));
  status.Update(CheckRole(given, options));
  if (options.device.dmabuf && !options.device.on_gpu()) {
    status.Update(Error(EINVAL, "--use_cuda_dmabuf needs --use_cuda"));
  }
  FillDefaults(given, options.test);
  status.Update(options.test.Check());
  if (!status.ok()) return status;
  return options;
}

}  // namespace mrc::perf
