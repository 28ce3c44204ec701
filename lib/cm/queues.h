// An id's QP, SRQ and CQs.

#ifndef MRC_CM_QUEUES_H_
#define MRC_CM_QUEUES_H_

#include "cm/objects.h"

namespace mrc::cm {

// Each does what the call of rdma_cm does.
absl::Status CreateQp(Id& id, ibv_qp_init_attr_ex& attr);
void DestroyQp(Id& id);
absl::Status CreateSrq(Id& id, ibv_srq_init_attr_ex& attr);
void DestroySrq(Id& id);
absl::Status InitQpAttributes(const Id& id, ibv_qp_attr& attr, int& mask);

// To RTS, and to the error state. Each does nothing if the id has no QP.
absl::Status ConnectQp(const Id& id);
void FailQp(const Id& id);

ibv_ah_attr PeerOf(const Id& id);

}  // namespace mrc::cm

#endif  // MRC_CM_QUEUES_H_
