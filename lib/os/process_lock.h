// A lock on one byte of a file, which lasts no longer than its process.

#ifndef MRC_OS_PROCESS_LOCK_H_
#define MRC_OS_PROCESS_LOCK_H_

#include <cstddef>
#include <utility>

#include "absl/status/statusor.h"
#include "os/descriptor.h"

namespace mrc {

// A POSIX lock would not exclude other holders in the same process, and an
// open-file lock lives on in each forked child that shares the open file. So
// this is an open-file lock whose only reference is a mapping that fork leaves
// out. A child must not destroy its copy of the object.
class ProcessLock {
 public:
  // Holds nothing.
  ProcessLock() = default;

  // EAGAIN if the byte is held.
  static absl::StatusOr<ProcessLock> Take(const Descriptor& folder,
                                          const char* name, int byte);
  // True also if that cannot be told.
  static bool IsHeld(const Descriptor& file, int byte);

 private:
  explicit ProcessLock(Mapping<std::byte> anchor)
      : anchor_(std::move(anchor)) {}

  Mapping<std::byte> anchor_;
};

}  // namespace mrc

#endif  // MRC_OS_PROCESS_LOCK_H_
