// Keeps a message that recurs from flooding the log, or hiding the others.

#ifndef MRC_BASE_LOG_LIMITER_H_
#define MRC_BASE_LOG_LIMITER_H_

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/string_view.h"
#include "base/time.h"

namespace mrc {

// Messages are of one kind if they differ only in numbers and addresses. Of
// each kind it passes a burst, and then one in each period. Thread-safe, with
// no lock that fork could leave held.
class LogLimiter {
 public:
  static constexpr int kBurst = 32;
  static constexpr Duration kPeriod = 10s;

  struct Pass {
    uint64_t left_out = 0;  // Since the last of its kind that passed.
    bool limited = false;   // The next will have to wait.
  };

  std::optional<Pass> Admit(absl::string_view message, Instant now) {
    Kind& kind = KindOf(message);
    const Instant limit = now + kBurst * kPeriod;
    Instant paid = kind.paid_until.load();
    Instant next;
    do {
      next = std::max(paid, now) + kPeriod;
      if (next > limit) {
        ++kind.left_out;
        return std::nullopt;
      }
    } while (!kind.paid_until.compare_exchange_weak(paid, next));
    return Pass{kind.left_out.exchange(0), next + kPeriod > limit};
  }

 private:
  struct Kind {
    std::atomic<Instant> paid_until{};
    std::atomic<uint64_t> left_out = 0;
  };

  Kind& KindOf(absl::string_view message) {
    size_t hash = 0;
    for (const char letter : message) {
      if (absl::ascii_isalpha(letter) && !absl::ascii_isxdigit(letter)) {
        hash = hash * 31 + static_cast<size_t>(letter);
      }
    }
    return kinds_[hash % kinds_.size()];
  }

  // Kinds may share a place, so there is also a limit on all together.
  std::array<Kind, 127> kinds_;
};

}  // namespace mrc

#endif  // MRC_BASE_LOG_LIMITER_H_
