#include "sim/program/options.h"

#include <algorithm>
#include <cerrno>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "base/error.h"
#include "config/quote.h"
#include "console/command_line.h"

namespace mrc::sim {
namespace {

void AddFaults(std::string& faults, absl::string_view more) {
  absl::StrAppend(&faults, faults.empty() || more.empty() ? "" : ",", more);
}

// Keeps the case, and those that it is compared with.
absl::Status KeepOnly(const std::string& name, std::vector<Case>& cases) {
  std::vector<Case> kept;
  std::optional<std::string> wanted = name;
  for (auto one = cases.rbegin(); one != cases.rend(); ++one) {
    if (one->name != wanted) continue;
    kept.insert(kept.begin(), *one);
    wanted = one->baseline;
  }
  if (kept.empty()) {
    return Error(
        EINVAL, "no case is named ", Quote(name), "; the cases are ",
        absl::StrJoin(cases, ", ", [](std::string* out, const Case& one) {
          out->append(one.name);
        }));
  }
  cases = kept;
  return absl::OkStatus();
}

}  // namespace

const char* HelpText() {
  return R"(Usage: mrc_sim SCENARIO [FLAG...]
       mrc_sim --list [--json]

Runs libmrc's engine on a simulated fabric, packet by packet. SCENARIO is a TOML
file, or the name of an installed scenario. One seed gives one result.

  --list            Name the installed scenarios
  --case NAME       Run only this case, after its baseline if it has one
  --seed N          Use this seed in place of the scenario's
  --fault FAULTS    Add these faults to every case but the baselines
  --json            Print JSON in place of the summary
  --json-file FILE  Write the JSON to FILE
  --html FILE       Draw throughput, completion times and link loads in FILE
  --help, --version

Exit status: 0, or 1 if a limit is missed, or 2 for a wrong call or scenario.

Example:
  mrc_sim pair --fault plane3/t1.7:blackhole@100us-300us --html pair.html
)";
}

absl::Status ParseOptions(std::span<char*> words, Options& options) {
  using Action = Options::Action;
  CommandLine line(
      words, "h,help version json list case= seed= fault= json-file= html=");
  options.json = line.Flag("--json");
  if (const bool help = line.Flag("--help"); help || line.Flag("--version")) {
    options.action = help ? Action::kHelp : Action::kVersion;
    return absl::OkStatus();
  }
  options.only_case = line.Text("--case");
  options.faults = absl::StrJoin(line.Texts("--fault"), ",");
  const std::optional<std::string> json_file = line.Text("--json-file");
  const std::optional<std::string> html_file = line.Text("--html");
  options.json_file = json_file.value_or("");
  options.html_file = html_file.value_or("");
  const std::optional<std::string> seed = line.Text("--seed");
  if (line.Flag("--list")) options.action = Action::kList;
  const std::vector<std::string> plain = line.Rest();

  absl::Status status = line.Finish();
  if (json_file == "" || html_file == "") {
    status.Update(Error(EINVAL, "--html and --json-file need a file's name"));
  }
  if (seed && !absl::SimpleAtoi(*seed, &options.seed.emplace())) {
    status.Update(
        Error(EINVAL, "--seed takes a whole number, not ", Quote(*seed)));
  }
  if (!plain.empty()) options.scenario = plain.front();
  if (plain.size() > 1) {
    status.Update(
        Error(EINVAL, "give one scenario; ", Quote(plain[1]), " is a second"));
  }
  if (options.scenario.empty() == (options.action == Action::kRun)) {
    status.Update(Error(EINVAL, "give either a scenario or --list"));
  }
  if (!options.html_file.empty() && options.html_file == options.json_file) {
    status.Update(Error(EINVAL, "--html and --json-file name the same file"));
  }
  return status;
}

absl::Status Adjust(const Options& options, Scenario& scenario) {
  absl::Status status;
  if (options.only_case) status = KeepOnly(*options.only_case, scenario.cases);
  for (Case& one : scenario.cases) {
    one.config.seed = options.seed.value_or(one.config.seed);
    if (std::ranges::count(scenario.cases, one.name, &Case::baseline) != 0)
      continue;
    AddFaults(one.faults, options.faults);
    status.Update(CheckFaults(one.faults, one.config));
  }
  return status;
}

}  // namespace mrc::sim
