// The latest events of a device's paths, in a ring that its processes write
// without a lock, and that outlives them.

#ifndef MRC_CONTROLLER_EVENT_LOG_H_
#define MRC_CONTROLLER_EVENT_LOG_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "controller/state_folder.h"
#include "policy/path_event.h"

namespace mrc::control {

class EventLog {
 public:
  static constexpr uint64_t kCapacity = 4096;

  struct Cursor {
    uint64_t next = 0;
    uint64_t missed = 0;  // Overwritten before they were read.
    std::optional<Instant> stuck_since{};
  };

  static absl::StatusOr<EventLog> Open(const StateFolder& folder);

  // The events so far of another user's folder, who could shrink a mapped file.
  static std::optional<EventLog> Copy(const StateFolder& folder);

  // Adds the time and the process. A system call only if a reader waits.
  void Publish(PathEvent event) const;

  Cursor Oldest() const;
  Cursor End() const { return {ring_->claimed.load()}; }
  std::optional<PathEvent> Read(Cursor& cursor) const;
  // Until there may be something to read, or Wake is called in any process.
  void Wait(const Cursor& cursor, Duration timeout) const;
  void Wake() const;

 private:
  struct Slot {
    std::atomic<uint64_t> number;  // From 1, and 0 while it is written.
    PathEvent event;
  };
  struct Ring {
    std::atomic<uint64_t> claimed;
    std::atomic<uint32_t> awaited;  // A futex.
    Slot slots[kCapacity];
  };

  explicit EventLog(Mapping<Ring> ring) : ring_(std::move(ring)) {}

  Mapping<Ring> ring_;
  int pid_ = getpid();
};

}  // namespace mrc::control

#endif  // MRC_CONTROLLER_EVENT_LOG_H_
