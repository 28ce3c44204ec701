// Counts how many ranges cover each address.

#ifndef MRC_DEVICE_RANGE_COUNTS_H_
#define MRC_DEVICE_RANGE_COUNTS_H_

#include <cassert>
#include <cstdint>
#include <iterator>
#include <map>

namespace mrc {

class RangeCounts {
 public:
  // Changes no count if it throws.
  void Add(uintptr_t begin, uintptr_t end) {
    assert(begin < end);
    const auto first = Split(begin);
    const auto last = Split(end);
    ++first->second.ends;
    ++last->second.ends;
    for (auto step = first; step != last; ++step) ++step->second.count;
  }

  // Of a range that was added. Calls uncovered(begin, end) for each part that
  // no other covers. Does not allocate.
  template <typename Uncovered>
  void Remove(uintptr_t begin, uintptr_t end, const Uncovered& uncovered) {
    const auto first = steps_.find(begin);
    const auto last = steps_.find(end);
    for (auto step = first; step != last; ++step) {
      if (--step->second.count == 0)
        uncovered(step->first, std::next(step)->first);
    }
    if (--first->second.ends == 0) steps_.erase(first);
    if (--last->second.ends == 0) steps_.erase(last);
  }

  size_t boundaries() const { return steps_.size(); }

 private:
  struct Step {
    size_t count = 0;  // From here to the next step.
    size_t ends = 0;   // How many ranges begin or end here.
  };
  using Steps = std::map<uintptr_t, Step>;

  Steps::iterator Split(uintptr_t at) {
    const auto [step, is_new] = steps_.try_emplace(at);
    if (is_new && step != steps_.begin())
      step->second.count = std::prev(step)->second.count;
    return step;
  }

  Steps steps_;
};

}  // namespace mrc

#endif  // MRC_DEVICE_RANGE_COUNTS_H_
