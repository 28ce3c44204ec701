#include "link/dpdk/eal.h"

#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_lcore.h>
#include <rte_pci.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <future>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "base/error.h"
#include "link/dpdk/log_bridge.h"
#include "os/thread.h"

namespace mrc::dpdk {
namespace {

// An empty allow list would allow every device. Unlike --no-pci, a list of one
// impossible address lets a later device add its ports.
constexpr char kNoPciDevice[] = "ffff:ff:1f.7";

constexpr char kHugePageRemedy[] =
    "reserve huge pages (dpdk-hugepages.py --setup 1G) or, for virtual ports, "
    "add \"--no-huge\" to eal_args in [device.dpdk]";

struct Start {
  std::atomic<pid_t> process = 0;
  std::promise<absl::Status> promise;
  std::shared_future<absl::Status> result = promise.get_future();
  // The EAL keeps pointers into these.
  std::vector<std::string> arguments;
  std::vector<char*> argv;
};

bool HasOption(const DpdkConfig& config,
               std::initializer_list<const char*> options) {
  return std::ranges::any_of(options, [&](const char* option) {
    return std::ranges::any_of(config.eal_args, [&](const std::string& given) {
      return absl::StartsWith(given, option);
    });
  });
}

// One lcore, as free to move as the caller. By default the EAL would start a
// thread for each CPU.
std::string OneLcore() {
  cpu_set_t allowed;
  CPU_ZERO(&allowed);
  sched_getaffinity(0, sizeof allowed, &allowed);
  std::vector<int> cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &allowed)) cpus.push_back(cpu);
  }
  return absl::StrCat("--lcores=0@(", absl::StrJoin(cpus, ","), ")");
}

std::vector<std::string> Arguments(const DpdkConfig& config) {
  std::vector<std::string> arguments = {"libmrc", "--no-telemetry", "-a",
                                        kNoPciDevice};
  // The EAL chooses its address mode by the PCI devices that it starts with.
  for (const std::string& port : config.ports) {
    rte_pci_addr address;
    if (rte_pci_addr_parse(port.substr(0, port.find(',')).c_str(), &address) ==
        0) {
      arguments.insert(arguments.end(), {"-a", port});
    }
  }
  if (!HasOption(config, {"-l", "-c", "--lcores"})) {
    arguments.push_back(OneLcore());
  }
  // The default, 64 MiB, is too little for two engines. Unused pages cost
  // nothing.
  if (HasOption(config, {"--no-huge"}) && !HasOption(config, {"-m"})) {
    arguments.insert(arguments.end(), {"-m", "1024"});
  }
  // Without files, processes cannot collide, and a dead one leaves nothing.
  if (!HasOption(config, {"--file-prefix", "--proc-type"})) {
    arguments.emplace_back(
        HasOption(config, {"--no-huge", "--legacy-mem", "--huge-unlink"})
            ? "--no-shconf"
            : "--in-memory");
  }
  arguments.insert(arguments.end(), config.eal_args.begin(),
                   config.eal_args.end());
  return arguments;
}

bool HasFreeHugePages() {
  std::error_code error;
  for (std::filesystem::directory_iterator
           size("/sys/kernel/mm/hugepages", error),
       end;
       size != end; size.increment(error)) {
    uint64_t pages = 0;
    std::ifstream(size->path() / "free_hugepages") >> pages;
    if (pages > 0) return true;
  }
  return false;
}

bool WasStarted() { return rte_lcore_count() > 0; }

absl::Status Initialize(const DpdkConfig& config, Start& start) {
  if (WasStarted()) return absl::OkStatus();  // By the program.

  start.arguments = Arguments(config);
  for (std::string& argument : start.arguments) {
    start.argv.push_back(argument.data());
  }
  start.argv.push_back(nullptr);
  RedirectLog();
  const ErrorCapture errors;
  if (rte_eal_init(static_cast<int>(start.arguments.size()),
                   start.argv.data()) >= 0) {
    return absl::OkStatus();
  }
  const int error = rte_errno;
  return Error(error > 0 && error < RTE_MIN_ERRNO ? error : EIO,
               "DPDK did not start (", errors.Cause(error), "); ",
               error == EINVAL || HasOption(config, {"--no-huge"})
                   ? "correct eal_args in [device.dpdk]"
                   : kHugePageRemedy,
               ", and run the program again");
}

}  // namespace

absl::Status StartEal(const DpdkConfig& config) {
  if (HasOption(config, {"-h", "--help"})) {
    return Error(EINVAL, "remove --help from eal_args: it ends the program");
  }
  // Left to the EAL, this would be printed, and would use up the one attempt.
  if (!WasStarted() && !HasOption(config, {"--no-huge"}) &&
      !HasFreeHugePages()) {
    return Error(ENOMEM, "DPDK needs huge pages, and none is free; ",
                 kHugePageRemedy);
  }
  static auto* const start = new Start;
  pid_t owner = 0;
  if (start->process.compare_exchange_strong(owner, getpid())) {
    // rte_eal_init pins the thread that calls it. No lock is held, because a
    // driver may call back into libmrc-verbs.
    StartThread([&] {
      start->promise.set_value(Initialize(config, *start));
    }).join();
  } else if (owner != getpid()) {
    return Error(ENOTSUP,
                 "DPDK does not survive fork; fork before opening a "
                 "dpdk device, or exec");
  }
  return std::shared_future(start->result).get();
}

}  // namespace mrc::dpdk
