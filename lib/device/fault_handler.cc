#include "device/fault_handler.h"

#include <pthread.h>
#include <sys/syscall.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csignal>
#include <utility>

namespace mrc {
namespace {

// Never freed, so that the handler can walk them without a lock.
struct ListedGuard : AccessGuard {
  std::atomic<bool> leased = true;
  ListedGuard* next = nullptr;
};
std::atomic<ListedGuard*> first_guard = nullptr;

// A handler that the program puts in front of ours may pass signals on to it.
// So each time that we go in front of another it is as another function, which
// has its own successor, and the chain never becomes a loop.
constexpr size_t kMostInstalls = 32;
struct Successor {
  int signal;
  struct sigaction action;
};
std::array<Successor, kMostInstalls> successors;
std::atomic<size_t> installs = 0;

// Does what the kernel would have done with `action`.
void PassOn(struct sigaction& action, int signal, siginfo_t* info,
            void* context) {
  const struct sigaction chosen = action;
  const bool fault = info->si_code > 0;
  if (chosen.sa_handler == SIG_IGN && !fault) return;
  if (chosen.sa_handler == SIG_DFL || chosen.sa_handler == SIG_IGN) {
    std::signal(signal, SIG_DFL);
    // It is taken on our return, so that a core shows the program's frame.
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, signal);
    pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
    syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), signal, info);
    return;
  }
  if ((chosen.sa_flags & SA_RESETHAND) != 0) action = {};
  sigset_t blocked = chosen.sa_mask;
  if ((chosen.sa_flags & SA_NODEFER) == 0) sigaddset(&blocked, signal);
  pthread_sigmask(SIG_BLOCK, &blocked, nullptr);
  if ((chosen.sa_flags & SA_SIGINFO) != 0) {
    chosen.sa_sigaction(signal, info, context);
  } else {
    chosen.sa_handler(signal);
  }
}

template <size_t kInstall>
void OnFault(int signal, siginfo_t* info, void* context) {
  // A handler that has passed it on to us may have blocked signals.
  pthread_sigmask(SIG_SETMASK, &static_cast<ucontext_t*>(context)->uc_sigmask,
                  nullptr);
  if (info->si_code > 0) {
    for (ListedGuard* guard = first_guard; guard != nullptr;
         guard = guard->next) {
      guard->Escape(info->si_addr);
    }
  }
  PassOn(successors[kInstall].action, signal, info, context);
}

constexpr auto kHandlers =
    []<size_t... kInstall>(std::index_sequence<kInstall...>) {
  return std::array{OnFault<kInstall>...};
}
(std::make_index_sequence<kMostInstalls>());

bool IsOurs(const struct sigaction& action) {
  return std::ranges::count(kHandlers, action.sa_sigaction) != 0;
}

bool Same(const struct sigaction& a, const struct sigaction& b) {
  constexpr int kShape = SA_SIGINFO | SA_NODEFER | SA_RESETHAND;
  return a.sa_sigaction == b.sa_sigaction &&
         (a.sa_flags & kShape) == (b.sa_flags & kShape);
}

void Install(int signal) {
  constexpr int kFlags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART;
  struct sigaction present {};
  if (sigaction(signal, nullptr, &present) != 0) return;
  if (IsOurs(present)) {
    // signal() puts a handler back without its flags.
    if ((std::exchange(present.sa_flags, kFlags) & SA_SIGINFO) == 0) {
      sigaction(signal, &present, nullptr);
    }
    return;
  }
  // Not a mutex, which a fork could leave locked for good.
  static std::atomic<pid_t> installer = 0;
  if (const pid_t self = getpid(); installer.exchange(self) == self) return;
  size_t install = 0;
  while (install < installs && !(successors[install].signal == signal &&
                                 Same(successors[install].action, present))) {
    ++install;
  }
  if (install < kMostInstalls) {
    if (install == installs) successors[installs++] = {signal, present};
    struct sigaction ours {};
    ours.sa_sigaction = kHandlers[install];
    ours.sa_flags = kFlags;
    struct sigaction replaced {};
    sigaction(signal, &ours, &replaced);
    // The program has just put in another, which must not be lost.
    if (!Same(replaced, present)) sigaction(signal, &replaced, nullptr);
  }
  installer = 0;
}

}  // namespace

void ReturnGuard::operator()(AccessGuard* guard) const {
  static_cast<ListedGuard*>(guard)->leased = false;
}

GuardLease LeaseGuard() {
  for (ListedGuard* guard = first_guard; guard != nullptr;
       guard = guard->next) {
    if (!guard->leased.exchange(true)) return GuardLease(guard);
  }
  auto* guard = new ListedGuard;
  guard->next = first_guard;
  while (!first_guard.compare_exchange_weak(guard->next, guard)) {
  }
  return GuardLease(guard);
}

void InstallFaultHandler() {
  sigset_t faults;
  sigemptyset(&faults);
  for (const int signal : {SIGSEGV, SIGBUS}) {
    Install(signal);
    sigaddset(&faults, signal);
  }
  // To block them does not hold a fault off, but makes it fatal.
  pthread_sigmask(SIG_UNBLOCK, &faults, nullptr);
}

void KeepFaultHandler(Instant now) {
  thread_local constinit Instant next_look = kLongAgo;
  if (now < next_look || installs == 0) return;
  next_look = now + 1ms;
  InstallFaultHandler();
}

}  // namespace mrc
