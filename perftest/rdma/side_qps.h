// QPs for mrc_perf's own use, beside those of the test, with a CQ of their own.

#ifndef MRC_PERFTEST_RDMA_SIDE_QPS_H_
#define MRC_PERFTEST_RDMA_SIDE_QPS_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "parameters.h"
#include "rdma/device.h"
#include "rdma/gid.h"

namespace mrc::perf {

class SideQps {
 public:
  // The requests of each kind that a QP may have posted.
  static constexpr uint32_t kDepth = 8;

  static absl::StatusOr<SideQps> Create(const Device& device, size_t count);

  const std::vector<uint32_t>& numbers() const { return numbers_; }
  // With the traffic class and the timeout of `test`.
  absl::Status Connect(size_t qp, const Parameters& test, const Gid& own,
                       const Gid& peer, uint32_t peer_qpn);
  // Its completion has `qp` as its wr_id.
  absl::Status PostSend(size_t qp, ibv_send_wr request);
  absl::Status PostReceive(size_t qp);
  std::optional<ibv_wc> Poll();

 private:
  explicit SideQps(const Device& device) : device_(&device) {}

  const Device* device_;
  Owned<mrc_cq> cq_;
  std::vector<Owned<mrc_qp>> qps_;
  std::vector<uint32_t> numbers_;
};

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_RDMA_SIDE_QPS_H_
