// Stands in for DPDK ports that another process owns, so that a controller can
// open the device. It moves no frames.

#ifndef MRC_DEVICE_BORROWED_PORTS_H_
#define MRC_DEVICE_BORROWED_PORTS_H_

#include <memory>

#include "controller/controller.h"
#include "engine/link.h"

namespace mrc {

// Null if the ports are free, or can be shared.
absl::StatusOr<std::unique_ptr<Attachment>> BorrowPorts(
    const control::Controller& controller);

}  // namespace mrc

#endif  // MRC_DEVICE_BORROWED_PORTS_H_
