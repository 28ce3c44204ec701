// Keeps DPDK's interrupt thread out while ports are in use.

#ifndef MRC_LINK_DPDK_INTERRUPT_GATE_H_
#define MRC_LINK_DPDK_INTERRUPT_GATE_H_

#include <pthread.h>

#include <array>

#include "absl/status/statusor.h"
#include "base/ids.h"

namespace mrc::dpdk {

// When a memif's peer goes, the driver unmaps the rings on the interrupt thread
// with no regard for a burst in progress, which then crashes. So that thread is
// made to hold this lock exclusively, except while it has nothing to do: it
// waits for its next event inside a callback of ours.
class InterruptGate {
 public:
  // These two hold the gate for a scope, and do nothing if `gate` is null. They
  // are not recursive. Any number of bursts share it.
  class Burst {
   public:
    Burst(InterruptGate* gate, int engine)
        : lock_(gate != nullptr ? &gate->doors_[engine].lock : nullptr) {
      if (lock_ != nullptr) pthread_rwlock_rdlock(lock_);
    }
    Burst(const Burst&) = delete;
    Burst& operator=(const Burst&) = delete;
    ~Burst() {
      if (lock_ != nullptr) pthread_rwlock_unlock(lock_);
    }

   private:
    pthread_rwlock_t* lock_;
  };
  // For stopping or closing a port.
  class Alone {
   public:
    explicit Alone(InterruptGate* gate) : gate_(gate) {
      if (gate_ != nullptr) gate_->Shut();
    }
    Alone(const Alone&) = delete;
    Alone& operator=(const Alone&) = delete;
    ~Alone() {
      if (gate_ != nullptr) gate_->Open();
    }

   private:
    InterruptGate* gate_;
  };

  // The process's gate, which lasts as long as the EAL.
  static absl::StatusOr<InterruptGate*> Get();

  bool is_shut() const { return shut_; }

 private:
  // Readers write to a lock too, so each engine has its own.
  struct alignas(64) Door {
    // Busy engines must not starve the interrupt thread.
    pthread_rwlock_t lock = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
  };

  InterruptGate() = default;

  void Shut();
  void Open();
  absl::Status Install();
  void Park();
  int FindEpoll() const;

  std::array<Door, kMaxEngines> doors_;
  bool shut_ = false;
  int doorbell_ = -1;  // Brings the interrupt thread back to Park.
  bool interrupt_thread_holds_lock_ = false;
};

}  // namespace mrc::dpdk

#endif  // MRC_LINK_DPDK_INTERRUPT_GATE_H_
