// Which attributes a change of QP state takes, and where each mask bit points.

#ifndef MRC_API_QP_MASKS_H_
#define MRC_API_QP_MASKS_H_

#include "absl/status/status.h"
#include "mrc.h"

namespace mrc::api {

// The arguments of mrc_modify_qp. A pointer may be null if its mask is 0.
struct QpChange {
  ibv_qp_state from{};
  ibv_qp_state to{};
  const ibv_qp_attr* verbs = nullptr;
  unsigned verbs_mask = 0;
  const mrc_qp_attr* mrc = nullptr;
  unsigned mrc_mask = 0;
  bool datagrams = false;  // The QP is of type UD.
};

// Checks the states and the masks, but no value. `strict` asks for the masks
// that OCP's API prescribes, which real callers do not follow.
absl::Status CheckMasks(const QpChange& change, bool strict);

// Copies the fields that the masks name. An attribute may come before the step
// that uses it; after that step, a new value is an error.
absl::Status CopyMaskedFields(const QpChange& change, ibv_qp_attr& verbs,
                              mrc_qp_attr& mrc);

}  // namespace mrc::api

#endif  // MRC_API_QP_MASKS_H_
