// Whether memory can be registered.

#ifndef MRC_API_MAPPING_CHECK_H_
#define MRC_API_MAPPING_CHECK_H_

#include <cstddef>

#include "absl/status/status.h"

namespace mrc::api {

// EFAULT unless every byte is mapped and readable, and writable if `write`.
// Without /proc, protection is not checked.
absl::Status CheckMapping(const void* address, size_t length, bool write);

// The size of the shared segment that is attached at `start`, or 0.
size_t SegmentSize(const void* start);

}  // namespace mrc::api

#endif  // MRC_API_MAPPING_CHECK_H_
