// A completion queue, filled by any number of engines. Thread-safe.

#ifndef MRC_ENGINE_COMPLETION_QUEUE_H_
#define MRC_ENGINE_COMPLETION_QUEUE_H_

#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <span>
#include <vector>

#include "transport/work.h"

namespace mrc {

class CompletionQueue {
 public:
  // These run on whichever thread drives an engine, with that engine locked, so
  // they must not call into the device.
  struct Callbacks {
    std::function<void()> notify;    // Once for each Arm.
    std::function<void()> overflow;  // Once.
  };

  explicit CompletionQueue(uint32_t capacity, Callbacks callbacks = {});

  // False if the queue has overflowed. It then takes no more, but what it holds
  // can still be popped.
  bool Push(std::span<const Completion> completions);
  size_t Pop(std::span<Completion> out) {
    return size_.load(std::memory_order_acquire) == 0 ? 0 : PopLocked(out);
  }

  // Asks for `notify` at the next completion, or at the next that is solicited
  // or failed.
  void Arm(bool solicited_only);

  size_t size() const { return size_; }
  size_t room() {
    const std::lock_guard lock(mutex_);
    return ring_.size() - size_;
  }
  // False, changing nothing, if it holds more.
  bool Resize(uint32_t capacity);

  // Discards the completions of a QP that is being reset or destroyed.
  void Purge(Qpn qpn);

  // The engines that have had a QP on this queue, a bit for each.
  uint32_t engines() const { return engines_.load(std::memory_order_relaxed); }
  void AddEngine(int engine) { engines_.fetch_or(1U << engine); }

 private:
  enum class Armed : uint8_t { kNo, kSolicited, kAny };

  size_t PopLocked(std::span<Completion> out);
  Completion& Slot(size_t position);

  const Callbacks callbacks_;
  std::atomic<uint32_t> engines_ = 0;
  std::mutex mutex_;
  std::vector<Completion> ring_;
  size_t head_ = 0;
  // Written under the mutex, but read without it to see that there is nothing.
  std::atomic<size_t> size_ = 0;
  Armed armed_ = Armed::kNo;
  bool overflowed_ = false;
};

// Where a QP's results go. The queues must outlive the QP.
struct QpOutputs {
  CompletionQueue* send_cq = nullptr;
  CompletionQueue* receive_cq = nullptr;
  // Runs as CompletionQueue::Callbacks do. May be empty.
  std::function<void(QpEvent)> on_event{};
};

}  // namespace mrc

#endif  // MRC_ENGINE_COMPLETION_QUEUE_H_
