// Connects a QP as a test and its peer's card say.

#ifndef MRC_PERFTEST_RDMA_QP_SETUP_H_
#define MRC_PERFTEST_RDMA_QP_SETUP_H_

#include <cstdint>

#include "absl/status/status.h"
#include "parameters.h"
#include "rdma/card.h"
#include "rdma/device.h"

namespace mrc::perf {

struct QpSetup {
  absl::Status Apply(mrc_qp* qp, uint32_t peer_qpn) const;

  const Device& device;
  const Parameters& test;
  const Gid& own;
  const Card& peer;
  mrc_qp_hint* hint;
  uint32_t mtu;
  uint32_t first_psn;
};

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_RDMA_QP_SETUP_H_
