#include "peers/hello.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <utility>

#include "cpus.h"

namespace mrc::perf {
namespace {

std::string BootId() {
  std::string id;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
  return id.empty() ? HostName() : id;
}

}  // namespace

Hello Hello::OfThisProcess(Rank rank, Rank ranks, std::string job,
                           double patience) {
  return {rank,       ranks,    std::move(job), patience,
          HostName(), BootId(), AllowedCpus()};
}

bool IsCrowded(const Hello& one, const std::vector<Hello>& all,
               uint64_t threads) {
  const auto competes = [&](const Hello& other) {
    return other.boot_id == one.boot_id &&
           std::ranges::any_of(other.cpus, [&](uint16_t cpu) {
             return std::ranges::binary_search(one.cpus, cpu);
           });
  };
  return std::ranges::count_if(all, competes) * threads > one.cpus.size();
}

std::string NetworkId() {
  struct stat space = {};
  stat("/proc/self/ns/net", &space);
  return BootId() + "/" + std::to_string(space.st_ino);
}

std::string HostName() {
  char name[256] = "";
  gethostname(name, sizeof(name) - 1);
  return name;
}

}  // namespace mrc::perf
