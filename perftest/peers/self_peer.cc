#include "peers/self_peer.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <thread>

#include "absl/strings/match.h"
#include "base/error.h"
#include "clock.h"
#include "config/variable.h"
#include "cpus.h"

namespace mrc::perf {
namespace {

// Both ends spin, and the scheduler is slow to part two such processes.
void KeepHalfOfTheCpus(bool upper) {
  const std::vector<uint16_t> allowed = AllowedCpus();
  const std::span cpus(allowed);
  const size_t half = cpus.size() / 2;
  if (half > 0) KeepToCpus(upper ? cpus.subspan(half) : cpus.first(half));
}

void BecomeChild(pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  // A terminal sends these to both, and the parent ends the run.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGHUP, SIG_IGN);
}

}  // namespace

absl::StatusOr<SelfPeer> SelfPeer::Fork() {
  auto sockets = connect::Socket::Pair();
  if (!sockets.ok()) return sockets.status();
  const pid_t parent = getpid();
  // Were it ignored, the child's exit status would be lost.
  std::signal(SIGCHLD, SIG_DFL);
  const pid_t child = fork();
  if (child < 0) return SystemError("cannot start the server");
  if (child == 0) BecomeChild(parent);
  KeepHalfOfTheCpus(child == 0);
  return SelfPeer(child,
                  std::move(child == 0 ? sockets->second : sockets->first));
}

std::vector<std::string> SelfPeer::DeviceOptions() const {
  if (!is_child()) return {};
  // These name the client's host and capture.
  if (absl::StrContains(ReadVariable("MRC_PCAP"), "%p")) return {"MRC_HOST="};
  return {"MRC_HOST=", "MRC_PCAP="};
}

absl::Status SelfPeer::Join() {
  const pid_t child = std::exchange(child_, 0);
  if (child == 0) return absl::OkStatus();
  const Instant deadline = Now() + 10s;
  int status = 0;
  while (waitpid(child, &status, WNOHANG) == 0) {
    if (Now() > deadline) kill(child, SIGKILL);
    std::this_thread::sleep_for(1ms);
  }
  if (WIFSIGNALED(status)) {
    return Error(ECHILD, "the server ended with signal ", WTERMSIG(status));
  }
  if (WEXITSTATUS(status) != 0) {
    return Error(ECHILD, "the server ended with status ", WEXITSTATUS(status));
  }
  return absl::OkStatus();
}

}  // namespace mrc::perf
