// Lets an engine survive touching registered memory that has gone: unmapped,
// protected, or past the end of its file.

#ifndef MRC_BASE_ACCESS_GUARD_H_
#define MRC_BASE_ACCESS_GUARD_H_

#include <atomic>
#include <csetjmp>
#include <cstddef>
#include <cstdint>
#include <cstring>

namespace mrc {

// One thread at a time runs it. It catches nothing unless a handler of faults
// calls Escape.
class AccessGuard {
 public:
  // Returns false if `access` was cut short by a fault within the range. Its
  // frames are then not unwound, so they must own nothing.
  template <typename Access>
  bool Run(const void* start, size_t size, const Access& access) {
    // NOLINTNEXTLINE(cert-err52-cpp): an exception cannot leave a handler.
    if (sigsetjmp(way_out_, 0) != 0) return false;
    start_ = reinterpret_cast<uintptr_t>(start);
    size_ = size;
    thread_.store(__builtin_thread_pointer(), std::memory_order_relaxed);
    std::atomic_signal_fence(std::memory_order_seq_cst);
    access();
    std::atomic_signal_fence(std::memory_order_seq_cst);
    thread_.store(nullptr, std::memory_order_relaxed);
    return true;
  }

  // For a source that may have gone.
  bool Copy(void* to, const void* from, size_t size) {
    return Run(from, size, [&] { std::memcpy(to, from, size); });
  }

  // From a signal handler. Returns unless this thread is within Run, for a
  // range that has `address`.
  void Escape(const void* address) {
    if (thread_.load(std::memory_order_relaxed) != __builtin_thread_pointer() ||
        reinterpret_cast<uintptr_t>(address) - start_ >= size_) {
      return;
    }
    thread_.store(nullptr, std::memory_order_relaxed);
    siglongjmp(way_out_, 1);  // NOLINT(cert-err52-cpp)
  }

 private:
  std::atomic<void*> thread_ = nullptr;
  uintptr_t start_ = 0;
  size_t size_ = 0;
  sigjmp_buf way_out_{};
};

}  // namespace mrc

#endif  // MRC_BASE_ACCESS_GUARD_H_
