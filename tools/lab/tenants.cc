#include "lab/tenants.h"

#include <dirent.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <memory>
#include <optional>
#include <set>
#include <thread>
#include <utility>
#include <vector>

#include "os/steady_clock.h"

namespace mrc::lab {
namespace {

constexpr Duration kGrace = 2s;
// A process that the kernel holds may never end.
constexpr Duration kGiveUp = 10s;

using Identity = std::pair<dev_t, ino_t>;

std::optional<Identity> IdentityOf(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return std::nullopt;
  return Identity(status.st_dev, status.st_ino);
}

std::vector<pid_t> ProcessesIn(const std::set<Identity>& namespaces) {
  std::vector<pid_t> found;
  const std::unique_ptr<DIR, int (*)(DIR*)> proc(opendir("/proc"), closedir);
  while (const dirent* entry = proc ? readdir(proc.get()) : nullptr) {
    const pid_t pid = std::atoi(entry->d_name);
    if (pid <= 0) continue;
    const auto own = IdentityOf("/proc/" + std::to_string(pid) + "/ns/net");
    if (own && namespaces.contains(*own)) found.push_back(pid);
  }
  return found;
}

}  // namespace

void EndTenants(const std::map<std::string, std::string>& paths, pid_t spared) {
  std::set<Identity> namespaces;
  for (const auto& [name, path] : paths) {
    if (const auto identity = IdentityOf(path)) namespaces.insert(*identity);
  }
  const SteadyClock clock;
  const Instant start = clock.Now();
  std::set<pid_t> warned;
  while (clock.Now() < start + kGiveUp) {
    std::vector<pid_t> tenants = ProcessesIn(namespaces);
    std::erase(tenants, getpid());
    std::erase(tenants, spared);
    if (tenants.empty()) return;
    for (const pid_t pid : tenants) {
      if (warned.insert(pid).second) kill(pid, SIGTERM);
      if (clock.Now() > start + kGrace) kill(pid, SIGKILL);
    }
    std::this_thread::sleep_for(10ms);
  }
}

}  // namespace mrc::lab
