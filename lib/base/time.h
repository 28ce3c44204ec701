// Time and rate. Nothing here reads a clock: the caller supplies the time.

#ifndef MRC_BASE_TIME_H_
#define MRC_BASE_TIME_H_

#include <cassert>
#include <chrono>
#include <compare>
#include <cstdint>

namespace mrc {

using std::chrono_literals::operator""ns;  // NOLINT(misc-unused-using-decls)
using std::chrono_literals::operator""us;  // NOLINT(misc-unused-using-decls)
using std::chrono_literals::operator""ms;  // NOLINT(misc-unused-using-decls)
using std::chrono_literals::operator""s;   // NOLINT(misc-unused-using-decls)

using Duration = std::chrono::nanoseconds;

// A point on the engine's time line, real or virtual.
using Instant = std::chrono::time_point<std::chrono::steady_clock, Duration>;

inline constexpr Instant kNever = Instant::max();

// Before any real instant, yet far enough from the limit to subtract from one.
inline constexpr Instant kLongAgo{Duration::min() / 4};

// Unlike std::max, it takes values, and so keeps them out of memory.
constexpr Instant Later(Instant a, Instant b) { return a < b ? b : a; }

class Clock {
 public:
  virtual ~Clock() = default;
  virtual Instant Now() const = 0;
};

class Rate {
 public:
  constexpr Rate() = default;
  static constexpr Rate BitsPerSecond(double bits) { return Rate(bits / 8e9); }
  static constexpr Rate Gbps(double gigabits) { return Rate(gigabits / 8); }

  constexpr double BytesIn(Duration time) const {
    return bytes_per_ns_ * static_cast<double>(time.count());
  }
  constexpr Duration TimeFor(uint64_t bytes) const {
    assert(bytes_per_ns_ > 0);
    return Duration(
        static_cast<int64_t>(static_cast<double>(bytes) / bytes_per_ns_));
  }
  constexpr Rate operator*(double factor) const {
    return Rate(bytes_per_ns_ * factor);
  }
  friend constexpr auto operator<=>(Rate, Rate) = default;

 private:
  explicit constexpr Rate(double bytes_per_ns) : bytes_per_ns_(bytes_per_ns) {}

  double bytes_per_ns_ = 0;
};

}  // namespace mrc

#endif  // MRC_BASE_TIME_H_
