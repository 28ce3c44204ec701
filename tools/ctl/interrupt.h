// For commands that run until they are told to stop.

#ifndef MRC_CTL_INTERRUPT_H_
#define MRC_CTL_INTERRUPT_H_

#include <algorithm>
#include <thread>

#include "os/interrupt.h"
#include "os/steady_clock.h"

namespace mrc::ctl {

// After CatchInterrupts: whether SIGINT, SIGTERM or SIGHUP has come.
inline bool Interrupted() { return !CheckInterrupt().ok(); }

// False if it is interrupted first.
inline bool SleepUntil(Instant end) {
  for (Instant now; !Interrupted() && (now = SteadyClock().Now()) < end;) {
    std::this_thread::sleep_for(std::min<Duration>(end - now, 50ms));
  }
  return !Interrupted();
}

}  // namespace mrc::ctl

#endif  // MRC_CTL_INTERRUPT_H_
