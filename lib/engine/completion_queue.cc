#include "engine/completion_queue.h"

#include <algorithm>
#include <utility>

namespace mrc {

CompletionQueue::CompletionQueue(uint32_t capacity, Callbacks callbacks)
    : callbacks_(std::move(callbacks)), ring_(std::max(capacity, 1U)) {}

Completion& CompletionQueue::Slot(size_t position) {
  const size_t index = head_ + position;
  return ring_[index < ring_.size() ? index : index - ring_.size()];
}

bool CompletionQueue::Push(std::span<const Completion> completions) {
  std::unique_lock lock(mutex_);
  if (overflowed_) return false;
  size_t size = size_.load(std::memory_order_relaxed);
  const bool overflows = completions.size() > ring_.size() - size;
  bool notify = false;
  for (const Completion& completion :
       completions.first(std::min(completions.size(), ring_.size() - size))) {
    Slot(size++) = completion;
    notify |=
        armed_ == Armed::kAny ||
        (armed_ == Armed::kSolicited &&
         (completion.solicited || completion.status != WorkStatus::kSuccess));
  }
  size_.store(size, std::memory_order_release);
  overflowed_ = overflows;
  if (notify) armed_ = Armed::kNo;
  lock.unlock();

  if (notify && callbacks_.notify) callbacks_.notify();
  if (overflows && callbacks_.overflow) callbacks_.overflow();
  return !overflows;
}

size_t CompletionQueue::PopLocked(std::span<Completion> out) {
  const std::lock_guard lock(mutex_);
  const size_t size = size_.load(std::memory_order_relaxed);
  const size_t count = std::min(size, out.size());
  for (size_t i = 0; i < count; ++i) out[i] = Slot(i);
  head_ = &Slot(count) - ring_.data();
  size_.store(size - count, std::memory_order_relaxed);
  return count;
}

void CompletionQueue::Arm(bool solicited_only) {
  const std::lock_guard lock(mutex_);
  armed_ = std::max(armed_, solicited_only ? Armed::kSolicited : Armed::kAny);
}

bool CompletionQueue::Resize(uint32_t capacity) {
  std::vector<Completion> ring(capacity);
  const std::lock_guard lock(mutex_);
  if (size_ > capacity) return false;
  for (size_t i = 0; i < size_; ++i) ring[i] = Slot(i);
  ring_.swap(ring);
  head_ = 0;
  return true;
}

void CompletionQueue::Purge(Qpn qpn) {
  const std::lock_guard lock(mutex_);
  const size_t size = size_.load(std::memory_order_relaxed);
  size_t kept = 0;
  for (size_t i = 0; i < size; ++i) {
    if (Slot(i).qpn != qpn) Slot(kept++) = Slot(i);
  }
  size_.store(kept, std::memory_order_relaxed);
}

}  // namespace mrc
