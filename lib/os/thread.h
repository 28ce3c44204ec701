// Threads of a library that is a guest in its program.

#ifndef MRC_OS_THREAD_H_
#define MRC_OS_THREAD_H_

#include <pthread.h>

#include <chrono>
#include <csignal>
#include <exception>
#include <new>
#include <thread>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace mrc {

// Runs `step`, and again after a pause for as long as it runs out of memory.
template <typename Step>
void RetryUntilMemory(Step& step) {
  for (;; std::this_thread::sleep_for(std::chrono::milliseconds(10))) {
    try {
      step();
      return;
    } catch (const std::bad_alloc&) {
      // An exception that left a thread would end the program.
    }
  }
}

// A thread that takes none of the program's signals, nor do any that it starts.
// If `body` runs out of memory, it is run again.
template <typename Body>
std::thread StartThread(Body body) {
  sigset_t blocked;
  sigfillset(&blocked);
  // Blocking a fault would not hold it off, only defeat its handler. DPDK
  // catches SIGBUS to learn that huge pages have run out.
  for (const int fault : {SIGBUS, SIGSEGV, SIGFPE, SIGILL}) {
    sigdelset(&blocked, fault);
  }
  sigset_t before;
  pthread_sigmask(SIG_SETMASK, &blocked, &before);
  const absl::Cleanup restore = [&] {
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  };
  return std::thread([body = std::move(body)]() mutable {
    // In a library that was opened by name, a thread's first exception needs
    // memory, and aborts without it.
    [[maybe_unused]] const volatile int none = std::uncaught_exceptions();
    RetryUntilMemory(body);
  });
}

}  // namespace mrc

#endif  // MRC_OS_THREAD_H_
