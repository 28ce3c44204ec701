#include "controller/call.h"

#include <sys/socket.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "absl/strings/ascii.h"
#include "controller/other_users.h"
#include "os/steady_clock.h"

namespace mrc::control {
namespace {

constexpr uint32_t kLongestMessage = 1 << 28;

// The same in every version.
struct MessageHeader {
  uint32_t version = kFormatVersion;
  int32_t error = 0;  // If not 0, the body is the error's text.
  uint32_t size = 0;
};

}  // namespace

Call::Call(Descriptor socket, Duration patience)
    : socket_(std::move(socket)), patience_(patience) {
  const timeval limit = {patience / 1s, patience % 1s / 1us};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO}) {
    setsockopt(socket_.get(), SOL_SOCKET, option, &limit, sizeof limit);
  }
}

absl::StatusOr<Descriptor> Call::Listen(const StateFolder& folder, int slot) {
  if (slot == StateFolder::kNoSlot) return Descriptor();
  // One of this name is a dead process's.
  unlinkat(folder.folder().get(), StateFolder::SocketName(slot).c_str(), 0);
  const sockaddr_un address = folder.SocketAddress(slot);
  Descriptor listener(
      socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  // Linux gives the name the mode of the socket.
  if (!listener.valid() || fchmod(listener.get(), 0600) != 0 ||
      bind(listener.get(), reinterpret_cast<const sockaddr*>(&address),
           sizeof address) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0) {
    if (errno == ENOSPC || errno == EDQUOT || errno == EACCES)
      return Descriptor();
    return SystemError("cannot create a socket in " + folder.path());
  }
  return listener;
}

absl::StatusOr<Call> Call::Accept(const Descriptor& listener,
                                  Duration patience) {
  Descriptor accepted(accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!accepted.valid())
    return SystemError("cannot accept a controller's call");
  return Call(std::move(accepted), patience);
}

absl::StatusOr<Call> Call::Dial(const StateFolder& folder, int slot,
                                Duration patience) {
  Descriptor fresh(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!fresh.valid()) return SystemError("cannot create a socket");
  Call call(std::move(fresh), patience);
  // By a handle, so that the folder's owner cannot send us to another socket.
  const Descriptor file =
      FindOwnersFile(folder.folder(), StateFolder::SocketName(slot), S_IFSOCK);
  if (!file.valid()) {
    return errno == EMFILE || errno == ENFILE
               ? SystemError("cannot call it")
               : Error(ECONNRESET, "it has ended");
  }
  sockaddr_un address = {.sun_family = AF_UNIX, .sun_path = {}};
  PathThrough(file).copy(address.sun_path, sizeof address.sun_path - 1);
  while (connect(call.socket_.get(),
                 reinterpret_cast<const sockaddr*>(&address),
                 sizeof address) != 0) {
    if (errno == ECONNREFUSED || errno == ENOENT)
      return Error(ECONNRESET, "it has ended");
    if (errno != EINTR) return SystemError("cannot call it");
  }
  return call;
}

void Call::SendBytes(int error, const std::string& body) const {
  const std::string whole =
      Pack(MessageHeader{.error = error,
                         .size = static_cast<uint32_t>(body.size())}) +
      body;
  for (size_t done = 0; done < whole.size();) {
    const ssize_t count =
        send(socket_.get(), &whole[done], whole.size() - done, MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return;
    if (count > 0) done += count;
  }
}

absl::Status Call::Fill(char* at, size_t size) const {
  const Instant deadline = SteadyClock().Now() + 4 * patience_;
  for (size_t done = 0; done < size;) {
    const ssize_t count = recv(socket_.get(), at + done, size - done, 0);
    if (count > 0) done += count;
    if (count < 0 ? errno == EAGAIN
                  : done < size && SteadyClock().Now() > deadline) {
      return Error(ETIMEDOUT, "it does not answer; it may be stopped");
    }
    if (count == 0 || (count < 0 && errno != EINTR)) {
      return Error(ECONNRESET, "it has ended");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Call::ReceiveBytes() const {
  MessageHeader header;
  absl::Status status = Fill(reinterpret_cast<char*>(&header), sizeof header);
  if (!status.ok()) return status;
  if (header.version != kFormatVersion || header.size > kLongestMessage) {
    return Error(EPROTO, "it speaks format version ", header.version, ", not ",
                 kFormatVersion, "; use one libmrc for all");
  }
  std::string body(header.size, '\0');
  status = Fill(body.data(), body.size());
  if (!status.ok()) return status;
  if (header.error == 0) return body;
  std::ranges::replace_if(body, absl::ascii_iscntrl, '?');
  return Error(header.error, body);
}

}  // namespace mrc::control
