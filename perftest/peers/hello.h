// How an end introduces itself.

#ifndef MRC_PERFTEST_PEERS_HELLO_H_
#define MRC_PERFTEST_PEERS_HELLO_H_

#include <cstdint>
#include <string>
#include <vector>

#include "traffic.h"

namespace mrc::perf {

struct Hello {
  // Fills in where this process runs.
  static Hello OfThisProcess(Rank rank, Rank ranks, std::string job,
                             double patience);

  Rank rank = 0;
  Rank ranks = 2;
  std::string job{};  // Empty for a client or a server.
  // The seconds of silence after which this end gives up.
  double patience = 60;

  std::string host{};
  // The same in every container of a machine, unlike its name.
  std::string boot_id{};
  std::vector<uint16_t> cpus{};  // Those that it may run on, in order.
  std::string program = "mrc_perf";
};

// Whether more threads of `all`, which includes `one`, may run on its CPUs than
// it has CPUs. Each has so many `threads`.
bool IsCrowded(const Hello& one, const std::vector<Hello>& all,
               uint64_t threads = 1);

std::string HostName();
// The same in the processes of one network namespace, and in no others.
std::string NetworkId();

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_PEERS_HELLO_H_
