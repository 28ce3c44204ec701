// Starts, stops and kills the soak's peers, and watches the survivors.

#ifndef MRC_TESTS_SOAK_SUPERVISOR_H_
#define MRC_TESTS_SOAK_SUPERVISOR_H_

#include <cstdint>

#include "soak/board.h"

namespace mrc::test {

struct SoakOptions {
  Duration duration = 1200s;
  uint64_t seed = 0;
  Duration patience = 60s;
  int64_t memory_allowance_kib = 1024;
  Sabotage sabotage = Sabotage::kNone;
};

// The environment must configure mrc0. Returns only if all went well.
void Soak(const SoakOptions& options);

}  // namespace mrc::test

#endif  // MRC_TESTS_SOAK_SUPERVISOR_H_
