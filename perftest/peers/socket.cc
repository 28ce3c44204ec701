#include "peers/socket.h"

#include <linux/sockios.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <thread>

#include "base/error.h"
#include "clock.h"
#include "os/interrupt.h"

namespace mrc::perf {
namespace {

constexpr int kSocketFlags = SOCK_CLOEXEC | SOCK_NONBLOCK;
constexpr Duration kAttemptPatience = 3s;

void SetOption(int fd, int level, int name, int value) {
  setsockopt(fd, level, name, &value, sizeof(value));
}

// A machine that vanishes is noticed within 30 s.
void TuneConnection(int fd) {
  SetOption(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  SetOption(fd, SOL_SOCKET, SO_KEEPALIVE, 1);
  SetOption(fd, IPPROTO_TCP, TCP_KEEPIDLE, 10);
  SetOption(fd, IPPROTO_TCP, TCP_KEEPINTVL, 2);
  SetOption(fd, IPPROTO_TCP, TCP_USER_TIMEOUT, 30000);
}

// Returns 0 or an errno value.
int ConnectOnce(const Socket& socket, const addrinfo& address) {
  if (socket.fd() < 0) return errno;
  if (connect(socket.fd(), address.ai_addr, address.ai_addrlen) != 0 &&
      errno != EINPROGRESS) {
    return errno;
  }
  const Instant deadline = Now() + kAttemptPatience;
  while (!socket.WaitBriefly(POLLOUT)) {
    if (Now() > deadline || !CheckInterrupt().ok()) return ETIMEDOUT;
  }
  int error = 0;
  socklen_t size = sizeof(error);
  getsockopt(socket.fd(), SOL_SOCKET, SO_ERROR, &error, &size);
  return error;
}

}  // namespace

absl::StatusOr<Socket> Socket::Listen(uint16_t port) {
  const int dual_stack = socket(AF_INET6, SOCK_STREAM | kSocketFlags, 0);
  Socket listener(dual_stack >= 0
                      ? dual_stack
                      : socket(AF_INET, SOCK_STREAM | kSocketFlags, 0));
  if (listener.fd() < 0) return SystemError("cannot make a socket");
  SetOption(listener.fd(), SOL_SOCKET, SO_REUSEADDR, 1);
  if (dual_stack >= 0) SetOption(listener.fd(), IPPROTO_IPV6, IPV6_V6ONLY, 0);

  // Both families keep the port in one place, and mean "any" by zeros.
  sockaddr_in6 address = {};
  address.sin6_family = dual_stack >= 0 ? AF_INET6 : AF_INET;
  address.sin6_port = htons(port);
  if (bind(listener.fd(), reinterpret_cast<sockaddr*>(&address),
           sizeof(address)) != 0 ||
      listen(listener.fd(), SOMAXCONN) != 0) {
    return Error(errno, "cannot listen on port ", port, ": ",
                 std::strerror(errno), "; choose another with -p");
  }
  return listener;
}

absl::StatusOr<Socket> Socket::Connect(const std::string& host, uint16_t port,
                                       Duration patience) {
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), std::to_string(port).c_str(),
                                    &hints, &found)) {
    return Error(EHOSTUNREACH, "cannot find the host '", host,
                 "': ", gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(found,
                                                            freeaddrinfo);
  int error = ETIMEDOUT;
  for (const Instant deadline = Now() + patience; Now() < deadline;
       std::this_thread::sleep_for(20ms)) {
    for (const addrinfo* at = found; at != nullptr; at = at->ai_next) {
      Socket attempt(socket(at->ai_family, SOCK_STREAM | kSocketFlags, 0));
      error = ConnectOnce(attempt, *at);
      if (error != 0) continue;
      TuneConnection(attempt.fd());
      return attempt;
    }
    if (absl::Status status = CheckInterrupt(); !status.ok()) return status;
  }
  return Error(error, "cannot connect to ", host, " port ", port, ": ",
               std::strerror(error));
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
    TuneConnection(accepted.fd());
    return accepted;
  }
  // Any other error is that of one connection, which is gone.
  if (errno == EMFILE || errno == ENFILE) {
    return SystemError("cannot accept a connection (see ulimit -n)");
  }
  return std::nullopt;
}

void Socket::SendBriefly(const std::string& bytes) const {
  send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
}

size_t Socket::Unacknowledged() const {
  int count = 0;
  ioctl(fd(), SIOCOUTQ, &count);
  return static_cast<size_t>(count);
}

uint16_t Socket::LocalPort() const {
  sockaddr_in6 address = {};
  socklen_t size = sizeof(address);
  getsockname(fd(), reinterpret_cast<sockaddr*>(&address), &size);
  return ntohs(address.sin6_port);
}

bool Socket::WaitBriefly(int16_t events) const {
  pollfd watched = {.fd = fd(), .events = events, .revents = 0};
  return WaitForAny({&watched, 1}, 100ms);
}

bool WaitForAny(std::span<pollfd> watched, Duration longest) {
  return poll(watched.data(), watched.size(), static_cast<int>(longest / 1ms)) >
         0;
}

}  // namespace mrc::perf
