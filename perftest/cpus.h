// The CPUs that the calling thread may run on.

#ifndef MRC_PERFTEST_CPUS_H_
#define MRC_PERFTEST_CPUS_H_

#include <sched.h>

#include <cstdint>
#include <span>
#include <vector>

namespace mrc::perf {

// In order. Empty on a machine with more CPUs than a cpu_set_t holds.
inline std::vector<uint16_t> AllowedCpus() {
  std::vector<uint16_t> allowed;
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof(cpus), &cpus) != 0) return allowed;
  for (uint16_t cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (CPU_ISSET(cpu, &cpus)) allowed.push_back(cpu);
  }
  return allowed;
}

// Threads and processes that it starts inherit them.
inline void KeepToCpus(std::span<const uint16_t> kept) {
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  for (const uint16_t cpu : kept) CPU_SET(cpu, &cpus);
  sched_setaffinity(0, sizeof(cpus), &cpus);
}

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_CPUS_H_
