// The server that --self starts. It is a child process, joined by a socket
// pair, so it needs no port, and it dies with its parent.

#ifndef MRC_PERFTEST_PEERS_SELF_PEER_H_
#define MRC_PERFTEST_PEERS_SELF_PEER_H_

#include <sys/types.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "connect/socket.h"

namespace mrc::perf {

class SelfPeer {
 public:
  // Returns in both processes, each with half of the allowed CPUs. Requires
  // that no thread has started and no device is open.
  static absl::StatusOr<SelfPeer> Fork();

  SelfPeer(SelfPeer&& other) noexcept
      : child_(std::exchange(other.child_, 0)),
        socket_(std::move(other.socket_)) {}
  ~SelfPeer() { Join().IgnoreError(); }

  // For DeviceChoice.
  std::vector<std::string> DeviceOptions() const;
  bool is_child() const { return child_ == 0; }
  connect::Socket TakeSocket() { return std::move(socket_); }

  // In the parent, waits for the child, kills it if it lingers, and says
  // whether it succeeded.
  absl::Status Join();

 private:
  SelfPeer(pid_t child, connect::Socket socket)
      : child_(child), socket_(std::move(socket)) {}

  pid_t child_;
  connect::Socket socket_;
};

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_PEERS_SELF_PEER_H_
