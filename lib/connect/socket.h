// TCP sockets on which peers meet. None blocks.

#ifndef MRC_CONNECT_SOCKET_H_
#define MRC_CONNECT_SOCKET_H_

#include <poll.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "base/time.h"
#include "connect/host_name.h"

namespace mrc::connect {

class Socket {
 public:
  struct Sharing {
    bool port = false;  // With other sockets that do not listen.
    bool with_ipv4 = true;
  };
  Socket() = default;

  // Port 0 picks a free one. The first listens on every address.
  static absl::StatusOr<Socket> Listen(uint16_t port);
  static absl::StatusOr<Socket> Listen(const SocketAddress& address);
  // Only takes the port. StartListening or StartDialing follows.
  static absl::StatusOr<Socket> Bind(const SocketAddress& address,
                                     Sharing sharing);
  // Only starts to connect. A failure shows in the first Send.
  static absl::StatusOr<Socket> Dial(const SocketAddress& address);
  // Waits, and keeps trying for `patience`, as the listener may be starting. An
  // error from `check` ends that.
  static absl::StatusOr<Socket> Connect(
      const std::string& host, uint16_t port, Duration patience,
      absl::FunctionRef<absl::Status()> check = absl::OkStatus);
  static absl::StatusOr<std::pair<Socket, Socket>> Pair();

  absl::Status StartListening() const;
  absl::Status StartDialing(const SocketAddress& address) const;
  // From now on, an idle connection outlasts any failure of its path.
  void IgnoreSilence() const;

  // Nothing, if no connection waits.
  absl::StatusOr<std::optional<Socket>> Accept() const;
  // Each returns how many bytes it has moved, which is 0 if it would have to
  // wait.
  absl::StatusOr<size_t> Send(const void* bytes, size_t size) const;
  absl::StatusOr<size_t> Receive(void* bytes, size_t size) const;
  // The bytes sent that the other machine has yet to acknowledge.
  size_t Unacknowledged() const;
  SocketAddress LocalAddress() const;
  SocketAddress PeerAddress() const;
  // Whether any of poll's `events` came within a tenth of a second.
  bool WaitBriefly(int16_t events) const;

  int fd() const { return fd_.get(); }

 private:
  explicit Socket(int fd) : fd_(fd) {}
  void Tune() const;

  Descriptor fd_;
};

// Fills in `revents`. Returns whether there is any.
bool WaitForAny(std::span<pollfd> watched, Duration longest);

}  // namespace mrc::connect

#endif  // MRC_CONNECT_SOCKET_H_
