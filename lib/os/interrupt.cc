#include "os/interrupt.h"

#include <atomic>
#include <cerrno>
#include <csignal>

#include "base/error.h"

namespace mrc {
namespace {

std::atomic<bool> interrupted = false;

}  // namespace

void CatchInterrupts() {
  struct sigaction action = {};
  action.sa_handler = [](int) { interrupted = true; };
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  // Under nohup it stays ignored.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) {
    sigaction(SIGHUP, &action, nullptr);
  }
  std::signal(SIGPIPE, SIG_IGN);
}

absl::Status CheckInterrupt() {
  return interrupted ? Error(EINTR, "interrupted") : absl::OkStatus();
}

}  // namespace mrc
