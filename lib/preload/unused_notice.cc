// Tells a user of `mrc_run --stats` that the program found some other way.

#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>

#include "api/device_list.h"

namespace mrc::preload {
namespace {

// This runs after the statistics of devices that were left open.
[[gnu::destructor]] void SayIfUnused() {
  // Set by --stats. The programs that this one starts may have no use for MRC.
  const char* asked = std::getenv("MRC_RUN_PID");
  if (asked == nullptr || std::strtol(asked, nullptr, 10) != getpid() ||
      api::HasPrintedStatistics())
    return;
  rusage children{};
  getrusage(RUSAGE_CHILDREN, &children);
  std::fflush(stdout);
  std::fprintf(
      stderr,
      "mrc_run: %s did not use MRC: it connected no QP of an MRC device%s\n",
      program_invocation_short_name,
      children.ru_minflt != 0
          ? ". A process that it started prints its own statistics"
          : "");
}

}  // namespace

}  // namespace mrc::preload
