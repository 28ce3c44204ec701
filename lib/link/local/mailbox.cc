#include "link/local/mailbox.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>
#include <string>

#include "base/error.h"
#include "os/runtime_folder.h"

namespace mrc {
namespace {

std::string SocketName(int host, int engine) {
  return absl::StrCat("local-1.", host, ".", engine);
}

sockaddr_un SocketAddress(const HostDirectory& directory, int host,
                          int engine) {
  return SocketIn(directory.folder(), directory.folder_path(),
                  SocketName(host, engine));
}

// A message of one Sender and one descriptor.
struct Envelope {
  Envelope() {
    header.msg_iov = &part;
    header.msg_iovlen = 1;
    header.msg_control = control;
    header.msg_controllen = CMSG_LEN(sizeof(int));
  }
  Envelope(const Envelope&) = delete;

  Mailbox::Sender sender;
  iovec part = {&sender, sizeof sender};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{};
};

}  // namespace

absl::StatusOr<Mailbox> Mailbox::Open(const HostDirectory& directory,
                                      int engine) {
  const std::string name = SocketName(directory.host(), engine);
  const sockaddr_un address =
      SocketAddress(directory, directory.host(), engine);
  const std::string action = absl::StrCat("cannot create the socket ",
                                          directory.folder_path(), "/", name);
  // We hold the host number, so a socket of this name is a dead process's.
  unlinkat(directory.folder().get(), name.c_str(), 0);
  Descriptor file(
      socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  // Linux gives the name the mode of the socket.
  if (!file.valid() || fchmod(file.get(), 0600) != 0 ||
      bind(file.get(), reinterpret_cast<const sockaddr*>(&address),
           sizeof address) != 0) {
    return SystemError(action);
  }
  return Mailbox(directory, engine, std::move(file));
}

Mailbox::Mailbox(const HostDirectory& directory, int engine, Descriptor socket)
    : directory_(directory),
      engine_(engine),
      socket_(std::move(socket)),
      mail_(directory.entry(directory.host()).engines[engine].mail),
      noticed_(mail_.load()) {}

Mailbox::~Mailbox() {
  if (!socket_.valid()) return;
  unlinkat(directory_.folder().get(),
           SocketName(directory_.host(), engine_).c_str(), 0);
}

Mailbox::Delivery Mailbox::Post(int host, int engine, const Descriptor& file) {
  sockaddr_un address = SocketAddress(directory_, host, engine);
  Envelope envelope;
  envelope.sender = {static_cast<uint32_t>(directory_.host()),
                     directory_.generation()};
  envelope.header.msg_name = &address;
  envelope.header.msg_namelen = sizeof address;
  cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(sizeof(int));
  const int fd = file.get();
  std::memcpy(CMSG_DATA(rights), &fd, sizeof fd);

  if (sendmsg(socket_.get(), &envelope.header, MSG_NOSIGNAL) < 0) {
    return errno == ECONNREFUSED || errno == ENOENT ? Delivery::kNobodyThere
                                                    : Delivery::kTryAgain;
  }
  ++directory_.entry(host).engines[engine].mail;
  return Delivery::kDone;
}

std::optional<Mailbox::Letter> Mailbox::Peek() {
  for (;; Pop()) {
    Envelope envelope;
    const ssize_t size =
        recvmsg(socket_.get(), &envelope.header, MSG_PEEK | MSG_CMSG_CLOEXEC);
    if (size < 0) return std::nullopt;
    int fd = -1;
    if (const cmsghdr* rights = CMSG_FIRSTHDR(&envelope.header);
        rights != nullptr && rights->cmsg_type == SCM_RIGHTS) {
      std::memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    }
    Letter letter = {envelope.sender, Descriptor(fd)};
    const bool had_file =
        fd >= 0 || (envelope.header.msg_flags & MSG_CTRUNC) != 0;
    if (had_file && size == sizeof(Sender) &&
        letter.sender.host < HostDirectory::kMaxHosts) {
      return letter;
    }
  }
}

void Mailbox::Pop() { recv(socket_.get(), nullptr, 0, 0); }

}  // namespace mrc
