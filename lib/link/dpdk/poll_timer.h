// Sleeps between polls of ports that cannot interrupt.

#ifndef MRC_LINK_DPDK_POLL_TIMER_H_
#define MRC_LINK_DPDK_POLL_TIMER_H_

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>

#include "base/time.h"

namespace mrc::dpdk {

// Each sleep is longer than the last, until there is traffic. Thread-safe.
class PollTimer {
 public:
  static constexpr Duration kShortest = 10us;
  static constexpr Duration kLongest = 1ms;
  static constexpr Duration kLongestWhenIdle = 16ms;

  static Duration BackOff(Duration interval) {
    return std::clamp(interval + interval / 2, kShortest, kLongest);
  }

  // The sleep that follows one of `interval`, `quiet` after the last traffic. A
  // wake-up can cost 100 us, so after a long silence it grows beyond kLongest.
  static Duration After(Duration interval, Duration quiet) {
    return std::max(BackOff(interval), std::min(quiet / 16, kLongestWhenIdle));
  }

  void NoteTraffic() { traffic_.store(true, std::memory_order_relaxed); }

  void Sleep(Duration timeout) {
    std::unique_lock lock(mutex_);
    const Instant now = std::chrono::steady_clock::now();
    if (traffic_.exchange(false)) {
      last_traffic_ = now;
      interval_ = kShortest;
    } else {
      interval_ = After(interval_, now - last_traffic_);
    }
    wake_.wait_for(lock, std::min(timeout, interval_), [&] { return woken_; });
    woken_ = false;
  }

  // Ends the present Sleep, or else the next.
  void Wake() {
    {
      const std::lock_guard lock(mutex_);
      woken_ = true;
    }
    wake_.notify_one();
  }

 private:
  std::atomic<bool> traffic_ = false;
  std::mutex mutex_;
  std::condition_variable wake_;
  Duration interval_ = kShortest;
  Instant last_traffic_ = kLongAgo;
  bool woken_ = false;
};

}  // namespace mrc::dpdk

#endif  // MRC_LINK_DPDK_POLL_TIMER_H_
