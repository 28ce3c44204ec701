#include "link/packet/address_share.h"

#include <pthread.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstddef>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "base/ids.h"

namespace mrc::packet {
namespace {

struct OpenSockets {
  std::mutex mutex;  // While it is held, fork waits.
  std::vector<Descriptor*> all;
};

OpenSockets& ToCloseOnFork() {
  static OpenSockets* const sockets = [] {
    pthread_atfork([] { ToCloseOnFork().mutex.lock(); },
                   [] { ToCloseOnFork().mutex.unlock(); },
                   [] {
                     for (Descriptor* one : ToCloseOnFork().all) *one = {};
                     ToCloseOnFork().mutex.unlock();
                   });
    return new OpenSockets;
  }();
  return *sockets;
}

[[gnu::constructor]] void HookSockets() { ToCloseOnFork(); }

std::string PrefixOf(const IpAddress& address) {
  return "libmrc/" + address.ToString() + "/";
}

}  // namespace

AddressShare::NameHolder::NameHolder() {
  const std::lock_guard no_fork(ToCloseOnFork().mutex);
  // It never listens, so nobody can send to it.
  socket_ = Descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  ToCloseOnFork().all.push_back(&socket_);
}

AddressShare::NameHolder::~NameHolder() {
  const std::lock_guard no_fork(ToCloseOnFork().mutex);
  std::erase(ToCloseOnFork().all, &socket_);
  socket_ = {};
}

bool AddressShare::NameHolder::Take(const std::string& name) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  const size_t size =
      name.copy(address.sun_path + 1, sizeof address.sun_path - 1);
  return socket_.valid() &&
         bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address),
              offsetof(sockaddr_un, sun_path) + 1 + size) == 0;
}

AddressShare::AddressShare(const IpAddress& address)
    : prefix_(PrefixOf(address)), holders_(1) {}

absl::StatusOr<AddressShare> AddressShare::Claim(const IpAddress& address,
                                                 int blocks) {
  AddressShare share(address);
  share.blocks_ = blocks;
  share.first_block_ = Qpn::kFirstBlock;
  for (int block = Qpn::kFirstBlock; block <= Qpn::kLastBlock; ++block) {
    if (share.holders_.emplace_back().Take(
            absl::StrCat(share.prefix_, block))) {
      if (block + 1 - share.first_block_ == blocks) return share;
    } else if (errno == EADDRINUSE) {
      share.holders_.resize(1);
      share.first_block_ = block + 1;
    } else {
      return SystemError("cannot claim QP numbers with a Unix socket");
    }
  }
  return Error(EBUSY, "the processes at ", address.ToString(),
               " leave no room for ", blocks, " more of its ", Qpn::kLastBlock,
               " engines; end some, or give this device another address");
}

absl::Status AddressShare::Extend(const IpAddress& address) {
  std::list<NameHolder> holders;
  for (int block = first_block_; block < first_block_ + blocks_; ++block) {
    if (holders.emplace_back().Take(absl::StrCat(PrefixOf(address), block))) {
      continue;
    }
    if (errno != EADDRINUSE) {
      return SystemError("cannot claim QP numbers with a Unix socket");
    }
    return Error(EBUSY, "another device at ", address.ToString(),
                 " has the same QP numbers as this one; make that this "
                 "device's `address`, or use another GID index");
  }
  elsewhere_.splice(elsewhere_.end(), holders);
  return absl::OkStatus();
}

bool AddressShare::Lead() {
  leads_ = leads_ || holders_.front().Take(prefix_ + "endpoint");
  return leads_;
}

}  // namespace mrc::packet
