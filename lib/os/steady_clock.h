// Real time, for links and engines that are not simulated.

#ifndef MRC_OS_STEADY_CLOCK_H_
#define MRC_OS_STEADY_CLOCK_H_

#include "base/time.h"

namespace mrc {

class SteadyClock final : public Clock {
 public:
  Instant Now() const override { return std::chrono::steady_clock::now(); }
};

}  // namespace mrc

#endif  // MRC_OS_STEADY_CLOCK_H_
