#include "launcher/job.h"

#include <cerrno>
#include <cstdlib>

#include "absl/strings/numbers.h"
#include "base/error.h"
#include "config/variable.h"
#include "launcher/pmix_query.h"
#include "peers/hello.h"

namespace mrc::perf {
namespace {

// A machine's own name does not always resolve.
constexpr char kLoopback[] = "localhost";

// The names of a launcher's variables.
struct Launcher {
  const char* rank;
  const char* ranks;
  const char* ranks_here;
  const char* hosts;  // A list that starts with that of rank 0.
  const char* job;
  const char* step;
};

// Slurm is last, as mpirun starts its own daemons with srun. Its variables are
// those of a step: a batch script has SLURM_NTASKS too, and is no rank.
constexpr Launcher kLaunchers[] = {
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_LOCAL_SIZE", "", "PMIX_NAMESPACE", ""},
    {"PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS", "SLURM_STEP_NODELIST",
     "SLURM_JOB_ID", "SLURM_STEP_ID"},
    {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "", "SLURM_STEP_NODELIST",
     "SLURM_JOB_ID", "SLURM_STEP_ID"},
};

absl::StatusOr<std::optional<Job>> ReadJob(const Launcher& launcher) {
  Job job;
  if (!absl::SimpleAtoi(ReadVariable(launcher.rank), &job.rank) ||
      !absl::SimpleAtoi(ReadVariable(launcher.ranks), &job.ranks) ||
      job.rank >= job.ranks) {
    return Error(
        EINVAL, launcher.rank, "='", ReadVariable(launcher.rank), "' and ",
        launcher.ranks, "='", ReadVariable(launcher.ranks),
        "' are not a rank and a count; unset them, or give --no_launcher");
  }
  if (job.ranks == 1) return std::nullopt;
  job.id = absl::StrCat(ReadVariable(launcher.job), ".",
                        ReadVariable(launcher.step));
  job.host_of_rank_zero =
      ReadVariable(launcher.ranks_here) == ReadVariable(launcher.ranks)
          ? kLoopback
          : FirstHost(ReadVariable(launcher.hosts));
  return job;
}

}  // namespace

absl::StatusOr<std::optional<Job>> FindJob() {
  for (const Launcher& launcher : kLaunchers) {
    if (!ReadVariable(launcher.ranks).empty()) return ReadJob(launcher);
  }
  return std::nullopt;
}

std::string FirstHost(absl::string_view list) {
  std::string host;
  bool in_range = false;
  bool skipping = false;
  for (const char letter : list) {
    if (letter == ',' && !in_range) break;
    if (letter == '[' || letter == ']') {
      in_range = letter == '[';
      skipping = false;
    } else if (in_range && (letter == ',' || letter == '-')) {
      skipping = true;
    } else if (!skipping) {
      host += letter;
    }
  }
  return host;
}

absl::StatusOr<std::string> LocateRankZero(const Job& job) {
  absl::StatusOr<std::string> host = job.host_of_rank_zero;
  if (host->empty()) host = AskPmixForHostOfRankZero();
  if (!host.ok()) {
    return Error(EHOSTUNREACH, "the launcher does not say where rank 0 runs (",
                 host.status().message(),
                 "); give its host as the last argument");
  }
  return *host == HostName() ? kLoopback : *host;
}

}  // namespace mrc::perf
