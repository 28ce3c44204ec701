// NCCL's LL and LL128 protocols, whose kernels poll flags inside the data.
//
// LL needs each aligned 8 bytes stored whole, and LL128 needs the last 8 of
// every 128 bytes stored after the rest. Neither needs an order between lines,
// and packets and stripes split no line. Placement in host memory keeps both
// rules. A copy to GPU memory keeps neither.

#ifndef MRC_NCCL_FLAG_PROTOCOLS_H_
#define MRC_NCCL_FLAG_PROTOCOLS_H_

#include "absl/status/status.h"

namespace mrc::nccl {

// Fails, with the remedy, if NCCL's variables let it poll flags in GPU memory.
// NCCL reads them again for each communicator.
absl::Status CheckNoFlagsOnGpu();

// For a receive into GPU memory that NCCL has marked as polled all the same.
absl::Status RefuseFlagsOnGpu();

}  // namespace mrc::nccl

#endif  // MRC_NCCL_FLAG_PROTOCOLS_H_
