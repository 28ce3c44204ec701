// Lets engines poll the receive queues of one that is asleep.

#ifndef MRC_LINK_DPDK_QUEUE_CLAIM_H_
#define MRC_LINK_DPDK_QUEUE_CLAIM_H_

#include <atomic>

#include "base/time.h"

namespace mrc::dpdk {

// A NIC's hash, or a memif's sender, chooses a frame's queue with no regard to
// its QP. So an engine that is awake must see to the queues of those that are
// not. This stands for one engine's queue on every port. Thread-safe.
class QueueClaim {
 public:
  // How often an engine says that it is polling, and looks whether others are.
  static constexpr Duration kPeriod = 10us;

  void NotePolled(Instant now) {
    polled_.store(now, std::memory_order_relaxed);
  }
  void NoteAsleep() { NotePolled(kLongAgo); }
  bool IsUnattended(Instant now) const {
    return polled_.load(std::memory_order_relaxed) < now - kLongestTurn;
  }

  // Whoever receives from the queues holds this. Nobody waits for it, since the
  // holder passes on what it finds.
  bool try_lock() { return !held_.exchange(true, std::memory_order_acquire); }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  static constexpr Duration kLongestTurn = 50us;

  alignas(64) std::atomic<Instant> polled_ = kLongAgo;
  alignas(64) std::atomic<bool> held_ = false;
};

}  // namespace mrc::dpdk

#endif  // MRC_LINK_DPDK_QUEUE_CLAIM_H_
