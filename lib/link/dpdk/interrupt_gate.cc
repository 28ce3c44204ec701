#include "link/dpdk/interrupt_gate.h"

#include <poll.h>
#include <rte_lcore.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cassert>
#include <cerrno>

#include "base/error.h"
#include "link/dpdk/interrupt_handle.h"

namespace mrc::dpdk {

absl::StatusOr<InterruptGate*> InterruptGate::Get() {
  assert(rte_lcore_count() != 0);
  static auto* const gate = new InterruptGate;
  static const auto* const installed = new absl::Status(gate->Install());
  if (!installed->ok()) return *installed;
  return gate;
}

void InterruptGate::Shut() {
  for (Door& door : doors_) pthread_rwlock_wrlock(&door.lock);
  shut_ = true;
}

void InterruptGate::Open() {
  shut_ = false;
  for (Door& door : doors_) pthread_rwlock_unlock(&door.lock);
}

absl::Status InterruptGate::Install() {
  doorbell_ = eventfd(1, EFD_CLOEXEC | EFD_NONBLOCK);
  if (doorbell_ < 0) return SystemError("creating an eventfd");
  const bool registered =
      rte_intr_callback_register(
          InterruptHandle(doorbell_).get(),
          [](void* gate) { static_cast<InterruptGate*>(gate)->Park(); },
          this) == 0;
  return registered ? absl::OkStatus()
                    : Error(ENOMEM,
                            "DPDK refused an interrupt callback; check "
                            "that rte_eal_init succeeded");
}

// The EAL does not publish its epoll descriptor, and replaces it whenever a
// callback is added. It is the only one that holds the doorbell, so on any
// other descriptor this call fails and changes nothing.
int InterruptGate::FindEpoll() const {
  epoll_event as_the_eal_set_it{};
  as_the_eal_set_it.events = EPOLLIN | EPOLLPRI | EPOLLRDHUP | EPOLLHUP;
  as_the_eal_set_it.data.fd = doorbell_;
  const int limit = getdtablesize();
  for (int fd = 0; fd < limit; ++fd) {
    if (epoll_ctl(fd, EPOLL_CTL_MOD, doorbell_, &as_the_eal_set_it) == 0) {
      return fd;
    }
  }
  return -1;
}

void InterruptGate::Park() {
  eventfd_t rings = 0;
  eventfd_read(doorbell_, &rings);
  pollfd events = {FindEpoll(), POLLIN, 0};
  // An event that is due may be one that the EAL has fetched already, so its
  // descriptor must stay as it is: the gate stays shut.
  if (poll(&events, 1, 0) == 0) {
    if (interrupt_thread_holds_lock_) Open();
    interrupt_thread_holds_lock_ = false;
    constexpr int kBlindWaitMs = 10;
    poll(&events, 1, events.fd < 0 ? kBlindWaitMs : -1);
  }
  if (!interrupt_thread_holds_lock_) Shut();
  interrupt_thread_holds_lock_ = true;
  eventfd_write(doorbell_, 1);
}

}  // namespace mrc::dpdk
