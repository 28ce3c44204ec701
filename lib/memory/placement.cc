#include "memory/placement.h"

#include <algorithm>
#include <atomic>
#include <cassert>
#include <cstring>
#include <utility>

#if defined(__x86_64__)
#include <immintrin.h>
#endif

namespace mrc {
namespace {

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

// memcpy may run backwards, store a byte twice, or use a string instruction,
// whose stores have no order among themselves.
#if defined(__x86_64__)
template <size_t kWidth>
[[gnu::always_inline]] inline void CopyVectors(uint8_t* to, const uint8_t* from,
                                               size_t size) {
  using Vector [[gnu::vector_size(kWidth), gnu::may_alias]] = uint64_t;
  size_t at = std::min(size, -reinterpret_cast<uintptr_t>(to) % kWidth);
  CopyAscending(to, from, at);
#pragma GCC unroll 4
  for (; at + kWidth <= size; at += kWidth) {
    Vector vector;
    std::memcpy(&vector, from + at, kWidth);
    *reinterpret_cast<volatile Vector*>(to + at) = vector;
  }
  CopyAscending(to + at, from + at, size - at);
}

// GCC 12 leaves out the vzeroupper here, which halves the speed of the
// program's SSE code.
[[gnu::target("avx")]] void CopyWithAvx(uint8_t* to, const uint8_t* from,
                                        size_t size) {
  CopyVectors<32>(to, from, size);
  _mm256_zeroupper();
}

[[gnu::target("avx512f")]] void CopyWithAvx512(uint8_t* to, const uint8_t* from,
                                               size_t size) {
  CopyVectors<64>(to, from, size);
  _mm256_zeroupper();
}

void CopyBody(uint8_t* to, const uint8_t* from, size_t size) {
  // Earlier CPUs with AVX-512, which lack VBMI2, slow their clocks for it.
  if (__builtin_cpu_supports("avx512vbmi2")) {
    return CopyWithAvx512(to, from, size);
  }
  if (__builtin_cpu_supports("avx")) return CopyWithAvx(to, from, size);
  CopyVectors<16>(to, from, size);
}
#else
void CopyBody(uint8_t* to, const uint8_t* from, size_t size) {
  constexpr size_t kLine = 128;
  constexpr size_t kFlag = 8;
  size_t at = 0;
  for (; at + kLine <= size; at += kLine) {
    // A copy of fixed size is a few wide stores, which tear no aligned word.
    std::memcpy(to + at, from + at, kLine - kFlag);
    CopyAscending(to + at + kLine - kFlag, from + at + kLine - kFlag, kFlag);
  }
  CopyAscending(to + at, from + at, size - at);
}
#endif

}  // namespace

void Place(uint8_t* to, const uint8_t* from, size_t size) {
  PendingPlacement placement;
  placement.Begin(to, from, size);
  placement.Finish();
}

void PendingPlacement::Begin(uint8_t* to, const uint8_t* from, size_t size) {
  assert(body_.to == nullptr);
  if (!PutsOff(size)) {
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
  CopyBody(to, from, size);
  CopyAscending(to + size, from + size, kTail);
}

}  // namespace mrc
