// Steers UCX, libfabric, MPI and NCCL to a device of ours.

#ifndef MRC_RUN_MIDDLEWARE_H_
#define MRC_RUN_MIDDLEWARE_H_

#include <infiniband/verbs.h>

namespace mrc {

// Sets each variable that they need, unless the user has set it.
void SteerMiddleware(ibv_device& device);

}  // namespace mrc

#endif  // MRC_RUN_MIDDLEWARE_H_
