#include "connect/socket.h"

#include <linux/sockios.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>

#include <cerrno>
#include <cstring>
#include <thread>

#include "base/error.h"
#include "os/steady_clock.h"

namespace mrc::connect {
namespace {

using kernel::SetOption;

constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;
constexpr Duration kAttemptPatience = 3s;

absl::Status Failure(int error) { return Error(error, std::strerror(error)); }

absl::Status CannotListen(const SocketAddress& address) {
  return SystemError(absl::StrCat("cannot listen on port ", address.port()));
}

absl::StatusOr<size_t> Outcome(ssize_t count) {
  if (count >= 0) return count;
  if (errno == EAGAIN || errno == EINTR) return 0;
  return Failure(errno);
}

absl::Status AwaitConnection(const Socket& socket,
                             absl::FunctionRef<absl::Status()> check) {
  const Instant deadline = SteadyClock().Now() + kAttemptPatience;
  while (!socket.WaitBriefly(POLLOUT)) {
    if (SteadyClock().Now() > deadline || !check().ok())
      return Failure(ETIMEDOUT);
  }
  return socket.Send(nullptr, 0).status();
}

}  // namespace

// A machine that vanishes is noticed within 30 s.
void Socket::Tune() const {
  SetOption(fd_, IPPROTO_TCP, TCP_NODELAY, 1);
  SetOption(fd_, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(fd_, IPPROTO_TCP, TCP_KEEPIDLE, 10);
  SetOption(fd_, IPPROTO_TCP, TCP_KEEPINTVL, 2);
  SetOption(fd_, IPPROTO_TCP, TCP_USER_TIMEOUT, 30000);
}

absl::StatusOr<Socket> Socket::Listen(uint16_t port) {
  SocketAddress any = SocketAddress::Of({}, port, 0);
  auto listener = Listen(any);
  any.any.sa_family = AF_INET;
  return ErrnoOf(listener.status()) == EAFNOSUPPORT ? Listen(any)
                                                    : std::move(listener);
}

void Socket::IgnoreSilence() const {
  SetOption(fd_, SOL_SOCKET, SO_KEEPALIVE, 0);
  SetOption(fd_, IPPROTO_TCP, TCP_USER_TIMEOUT, 0);
}

absl::StatusOr<Socket> Socket::Bind(const SocketAddress& address,
                                    Sharing sharing) {
  Socket own(socket(address.any.sa_family, SOCK_STREAM | kSocketFlags, 0));
  if (own.fd() < 0) return SystemError("cannot make a socket");
  SetOption(own.fd_, IPPROTO_IPV6, IPV6_V6ONLY, int{!sharing.with_ipv4});
  // The second try takes the port from old connections. As the first, it would
  // let any other socket share the port.
  for (const bool reuse : {sharing.port, true}) {
    SetOption(own.fd_, SOL_SOCKET, SO_REUSEADDR, int{reuse});
    if (bind(own.fd(), &address.any, address.size()) == 0) return own;
  }
  return CannotListen(address);
}

absl::Status Socket::StartListening() const {
  SetOption(fd_, SOL_SOCKET, SO_REUSEADDR, 1);
  return listen(fd(), SOMAXCONN) == 0 ? absl::OkStatus()
                                      : CannotListen(LocalAddress());
}

absl::StatusOr<Socket> Socket::Listen(const SocketAddress& address) {
  absl::StatusOr<Socket> listener = Bind(address, {});
  const absl::Status status =
      listener.ok() ? listener->StartListening() : listener.status();
  if (!status.ok()) return status;
  return listener;
}

absl::Status Socket::StartDialing(const SocketAddress& address) const {
  SetOption(fd_, SOL_SOCKET, SO_REUSEADDR, 1);
  Tune();
  return ::connect(fd(), &address.any, address.size()) == 0 ||
                 errno == EINPROGRESS
             ? absl::OkStatus()
             : Failure(errno);
}

absl::StatusOr<Socket> Socket::Dial(const SocketAddress& address) {
  Socket own(socket(address.any.sa_family, SOCK_STREAM | kSocketFlags, 0));
  if (own.fd() < 0) return Failure(errno);
  if (absl::Status status = own.StartDialing(address); !status.ok())
    return status;
  return own;
}

absl::StatusOr<Socket> Socket::Connect(
    const std::string& host, uint16_t port, Duration patience,
    absl::FunctionRef<absl::Status()> check) {
  const auto addresses = Resolve(host, port);
  if (!addresses.ok()) return addresses.status();
  absl::Status last = Failure(ETIMEDOUT);
  for (const Instant deadline = SteadyClock().Now() + patience;
       SteadyClock().Now() < deadline; std::this_thread::sleep_for(20ms)) {
    for (const SocketAddress& address : *addresses) {
      absl::StatusOr<Socket> attempt = Dial(address);
      last = attempt.ok() ? AwaitConnection(*attempt, check) : attempt.status();
      if (last.ok()) return attempt;
    }
    if (absl::Status status = check(); !status.ok()) return status;
  }
  return Error(ErrnoOf(last), "cannot connect to ", host, " port ", port, ": ",
               last.message());
}

absl::StatusOr<std::pair<Socket, Socket>> Socket::Pair() {
  int fds[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | kSocketFlags, 0, fds) != 0) {
    return SystemError("cannot make a socket pair");
  }
  return std::pair(Socket(fds[0]), Socket(fds[1]));
}

absl::StatusOr<std::optional<Socket>> Socket::Accept() const {
  Socket accepted(accept4(fd(), nullptr, nullptr, kSocketFlags));
  if (accepted.fd() >= 0) {
    accepted.Tune();
    return accepted;
  }
  // Any other error is that of one connection, which is gone.
  if (errno == EMFILE || errno == ENFILE) {
    return SystemError("cannot accept a connection (see ulimit -n)");
  }
  return std::nullopt;
}

absl::StatusOr<size_t> Socket::Send(const void* bytes, size_t size) const {
  return Outcome(send(fd(), bytes, size, MSG_NOSIGNAL));
}

absl::StatusOr<size_t> Socket::Receive(void* bytes, size_t size) const {
  const ssize_t count = recv(fd(), bytes, size, 0);
  return count == 0 ? Error(EPIPE, "it hung up") : Outcome(count);
}

size_t Socket::Unacknowledged() const {
  int count = 0;
  ioctl(fd(), SIOCOUTQ, &count);
  return static_cast<size_t>(count);
}

SocketAddress Socket::LocalAddress() const {
  SocketAddress address{};
  socklen_t size = sizeof address;
  getsockname(fd(), &address.any, &size);
  return address;
}

SocketAddress Socket::PeerAddress() const {
  SocketAddress address{};
  socklen_t size = sizeof address;
  getpeername(fd(), &address.any, &size);
  return address;
}

bool Socket::WaitBriefly(int16_t events) const {
  pollfd watched = {.fd = fd(), .events = events, .revents = 0};
  return WaitForAny({&watched, 1}, 100ms);
}

bool WaitForAny(std::span<pollfd> watched, Duration longest) {
  return poll(watched.data(), watched.size(), static_cast<int>(longest / 1ms)) >
         0;
}

}  // namespace mrc::connect
