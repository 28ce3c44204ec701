// Lets an engine sleep until another process has something for it.

#ifndef MRC_OS_DOORBELL_H_
#define MRC_OS_DOORBELL_H_

#include <atomic>
#include <cstdint>

#include "base/time.h"

namespace mrc {

// A futex in shared memory; all zeros is its first state.
//
// The sleeper calls Arm, looks for work, and calls Wait if there is none. The
// other side publishes work and calls Ring. Each has a full fence between its
// store and its load, so at least one of them sees the other's store.
class Doorbell {
 public:
  void Arm() {
    word_.fetch_or(kArmed, std::memory_order_relaxed);
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }
  // Makes a system call only if the bell is armed.
  void Ring() {
    std::atomic_thread_fence(std::memory_order_seq_cst);
    if ((word_.load(std::memory_order_relaxed) & kArmed) != 0) RingArmed();
  }

  // May return early. Leaves the bell disarmed.
  void Wait(Duration timeout);
  // Ends the present Wait, or else the next, armed or not.
  void Wake();
  // Forgets what an earlier owner left.
  void Reset() { word_.store(0, std::memory_order_relaxed); }

 private:
  static constexpr uint32_t kArmed = 1;
  static constexpr uint32_t kRung = 2;

  void RingArmed();

  std::atomic<uint32_t> word_;
};

}  // namespace mrc

#endif  // MRC_OS_DOORBELL_H_
