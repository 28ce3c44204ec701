#include "sim/program/catalogue.h"

#include <algorithm>
#include <cerrno>
#include <filesystem>

#include "base/error.h"
#include "config/quote.h"

namespace mrc::sim {
namespace {

namespace fs = std::filesystem;

// They are found from the program's own place, so that an installation can be
// moved. In a build they are beside it.
std::vector<fs::path> InstalledFiles() {
  std::error_code error;
  const fs::path home = fs::read_symlink("/proc/self/exe", error).parent_path();
  std::vector<fs::path> files;
  for (const char* folder : {MRC_SCENARIOS_FROM_BINDIR, "scenarios"}) {
    for (const fs::directory_entry& entry :
         fs::directory_iterator(home / folder, error)) {
      if (entry.path().extension() == ".toml") files.push_back(entry.path());
    }
    if (!files.empty()) break;
  }
  std::sort(files.begin(), files.end());
  return files;
}

}  // namespace

absl::StatusOr<std::vector<Scenario>> InstalledScenarios() {
  std::vector<Scenario> scenarios;
  for (const fs::path& file : InstalledFiles()) {
    absl::StatusOr<Scenario> scenario = LoadScenario(file);
    if (!scenario.ok()) return scenario.status();
    scenarios.push_back(*std::move(scenario));
  }
  if (scenarios.empty()) {
    return Error(
        ENOENT,
        "no scenarios are installed; they belong in " MRC_SCENARIOS_FROM_BINDIR
        ", seen from this program");
  }
  return scenarios;
}

absl::StatusOr<Scenario> FindScenario(const std::string& name) {
  std::error_code error;
  const fs::file_status status = fs::status(name, error);
  if (!fs::exists(status) || fs::is_directory(status)) {
    for (const fs::path& file : InstalledFiles()) {
      if (file.stem() == name || file.filename() == name)
        return LoadScenario(file);
    }
  }
  if (status.type() != fs::file_type::not_found) return LoadScenario(name);
  return Error(ENOENT, Quote(name),
               " is neither a file nor an installed scenario; mrc_sim --list "
               "names those");
}

}  // namespace mrc::sim
