// Finds the regions that an unmapping touches.

#ifndef MRC_DEVICE_WATCHED_RANGES_H_
#define MRC_DEVICE_WATCHED_RANGES_H_

#include <algorithm>
#include <bit>
#include <cstdint>
#include <map>
#include <mutex>
#include <utility>

#include "memory/region.h"

namespace mrc {

// An allocator may call in with its own locks held, so nothing is allocated or
// freed under the mutex.
class WatchedRanges {
 public:
  struct Range {
    uintptr_t begin = 0;
    uintptr_t end = 0;
    Unmapped unmapped;
  };
  // By the number of bits in the size, and then by the start.
  using Ranges = std::multimap<std::pair<int, uintptr_t>, Range>;

  // Requires begin < end.
  Ranges::iterator Add(uintptr_t begin, uintptr_t end) {
    Ranges one;
    const auto node =
        one.emplace(std::piecewise_construct,
                    std::forward_as_tuple(std::bit_width(end - begin), begin),
                    std::tuple());
    node->second.begin = begin;
    node->second.end = end;
    const std::lock_guard lock(mutex_);
    return ranges_.insert(one.extract(node));
  }

  void Remove(Ranges::iterator range) {
    Ranges::node_type node;
    const std::lock_guard lock(mutex_);
    node = ranges_.extract(range);
  }

  // Returns whether any range has some of these addresses.
  bool MarkUnmapped(uintptr_t begin, uintptr_t end) {
    bool found = false;
    const std::lock_guard lock(mutex_);
    for (auto at = ranges_.begin(); at != ranges_.end();) {
      const int bits = at->first.first;
      const uintptr_t reach = std::min(begin, uintptr_t{1} << bits);
      for (at = ranges_.lower_bound({bits, begin - reach});
           at != ranges_.end() && at->first < std::pair(bits, end); ++at) {
        Range& range = at->second;
        if (range.end <= begin) continue;
        range.unmapped.Add(std::max(range.begin, begin),
                           std::min(range.end, end));
        found = true;
      }
      at = ranges_.lower_bound({bits + 1, 0});
    }
    return found;
  }

 private:
  std::mutex mutex_;
  Ranges ranges_;
};

}  // namespace mrc

#endif  // MRC_DEVICE_WATCHED_RANGES_H_
