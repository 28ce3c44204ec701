// Sockets for the control connection. None blocks, and every wait ends at an
// interrupt.

#ifndef MRC_PERFTEST_PEERS_SOCKET_H_
#define MRC_PERFTEST_PEERS_SOCKET_H_

#include <poll.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/status/statusor.h"
#include "base/time.h"
#include "os/descriptor.h"

namespace mrc::perf {

class Socket {
 public:
  // On every address. Port 0 picks a free one.
  static absl::StatusOr<Socket> Listen(uint16_t port);
  // Keeps trying for `patience`, as the listener may be starting.
  static absl::StatusOr<Socket> Connect(const std::string& host, uint16_t port,
                                        Duration patience);
  static absl::StatusOr<std::pair<Socket, Socket>> Pair();

  // Nothing, if no connection waits.
  absl::StatusOr<std::optional<Socket>> Accept() const;
  // Sends what fits at once.
  void SendBriefly(const std::string& bytes) const;
  // The bytes sent that the other machine has yet to acknowledge.
  size_t Unacknowledged() const;
  uint16_t LocalPort() const;
  // Whether any of poll's `events` came within a tenth of a second.
  bool WaitBriefly(int16_t events) const;

  int fd() const { return fd_.get(); }

 private:
  explicit Socket(int fd) : fd_(fd) {}

  Descriptor fd_;
};

// Fills in `revents`. Returns whether there is any.
bool WaitForAny(std::span<pollfd> watched, Duration longest);

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_PEERS_SOCKET_H_
