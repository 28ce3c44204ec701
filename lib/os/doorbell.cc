#include "os/doorbell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace mrc {

void Doorbell::Wait(Duration timeout) {
  const uint32_t seen = word_.load(std::memory_order_relaxed);
  if ((seen & kRung) == 0 && timeout > 0ns) {
    const timespec limit = {timeout / 1s, (timeout % 1s).count()};
    syscall(SYS_futex, &word_, FUTEX_WAIT, seen, &limit);
  }
  word_.exchange(0, std::memory_order_acq_rel);
}

void Doorbell::Wake() {
  word_.fetch_or(kRung, std::memory_order_release);
  syscall(SYS_futex, &word_, FUTEX_WAKE, 1);
}

void Doorbell::RingArmed() {
  // The kernel does both the store and the wake. A process killed between the
  // two would leave the sleeper deaf to everyone else.
  syscall(SYS_futex, &word_, FUTEX_WAKE_OP, 1, nullptr, &word_,
          FUTEX_OP(FUTEX_OP_SET, kRung, FUTEX_OP_CMP_EQ, 0));
}

}  // namespace mrc
