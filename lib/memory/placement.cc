#include "memory/placement.h"

#include <atomic>
#include <cstring>
#include <utility>

namespace mrc {
namespace {

constexpr size_t kSmall = 256;
constexpr size_t kTail = 64;

void CopyAscending(uint8_t* to, const uint8_t* from, size_t size) {
  while (size != 0) {
    size_t step = 1;
    if (size >= 8 && reinterpret_cast<uintptr_t>(to) % 8 == 0) {
      uint64_t word = 0;
      step = sizeof word;
      std::memcpy(&word, from, step);
      __atomic_store_n(reinterpret_cast<uint64_t*>(to), word, __ATOMIC_RELEASE);
    } else {
      __atomic_store_n(to, *from, __ATOMIC_RELEASE);
    }
    to += step;
    from += step;
    size -= step;
  }
}

}  // namespace

void Place(uint8_t* to, const uint8_t* from, size_t size) {
  PendingPlacement placement;
  placement.Begin(to, from, size);
  placement.Finish();
}

void PendingPlacement::Begin(uint8_t* to, const uint8_t* from, size_t size) {
  if (size <= kSmall) {
    CopyAscending(to, from, size);
    return;
  }
  // Or the tail would miss the cache alone, with every later store behind it.
  __builtin_prefetch(to + size - 1, 1);
  std::atomic_thread_fence(std::memory_order_release);
  body_ = {to, from, size - kTail};
}

void PendingPlacement::FinishPending() {
  const auto [to, from, size] = std::exchange(body_, {});
  std::memcpy(to, from, size);
  CopyAscending(to + size, from + size, kTail);
}

}  // namespace mrc
