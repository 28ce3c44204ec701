// All that one rank needs to connect to another and write to it.

#ifndef MRC_PERFTEST_RDMA_CARD_H_
#define MRC_PERFTEST_RDMA_CARD_H_

#include <mrc/mrc.h>

#include <cstdint>
#include <string>
#include <vector>

#include "rdma/gid.h"
#include "traffic.h"

namespace mrc::perf {

struct Card {
  static Card Of(const mrc_device_attr& limits) {
    return {.max_immediates = limits.wimm_attr.max_wimm_dest,
            .max_mpr = limits.mpr_attr.max_mpr,
            .capabilities = limits.cap};
  }

  Rank from = 0;
  Rank to = 0;
  Gid gid{};  // Its first choice.
  // For a survey. Only its last step lists the GIDs.
  std::string network{};  // Its NetworkId, if the device is on interfaces.
  bool has_other_gids = false;  // That are not link-local.
  bool has_faults = false;
  std::vector<Gid> gids{};
  uint16_t max_immediates = 0;
  uint8_t max_mpr = 0;
  uint32_t capabilities = 0;  // mrc_device_attr::cap
  uint32_t first_psn = 0;
  std::vector<uint32_t> qpns{};
  uint64_t address = 0;  // Of the first QP's ring. The others follow it.
  uint32_t rkey = 0;
  bool on_gpu = false;
};

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_RDMA_CARD_H_
