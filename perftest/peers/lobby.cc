#include "peers/lobby.h"

#include <sys/resource.h>

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "os/interrupt.h"

namespace mrc::perf {
namespace {

// Beyond these, the oldest makes way.
constexpr size_t kMaxStrangers = 64;

// The usual soft limit, 1024, is less than a large job has ranks.
void AllowManyDescriptors() {
  rlimit limit = {};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

bool HasSaidHello(const Channel& channel) {
  return channel.hello().has_value();
}

}  // namespace

absl::StatusOr<Lobby> Lobby::Open(uint16_t port, size_t expected) {
  AllowManyDescriptors();
  auto listener = Socket::Listen(port);
  if (!listener.ok())
    return Error(ErrnoOf(listener.status()), listener.status().message(),
                 "; choose another with -p");
  return Lobby(*std::move(listener), expected + kMaxStrangers);
}

absl::StatusOr<std::optional<Channel>> Lobby::Poll() {
  if (absl::Status status = CheckInterrupt(); !status.ok()) return status;
  std::vector<pollfd> watched;
  for (const Channel& channel : waiting_) {
    watched.push_back({channel.socket().fd(), POLLIN, 0});
  }
  watched.push_back({listener_.fd(), POLLIN, 0});
  WaitForAny(watched,
             std::ranges::any_of(waiting_, HasSaidHello) ? 0ms : 100ms);

  for (size_t i = 0; i < waiting_.size(); ++i) {
    if (watched[i].revents != 0) waiting_[i].Read();
  }
  // One of another version then says so, as the end of the connection would
  // not.
  for (const Channel& channel : waiting_) {
    if (channel.status().ok()) continue;
    const std::string line = Encode(Alive{}) + '\n';
    channel.socket().Send(line.data(), line.size()).IgnoreError();
  }
  std::erase_if(waiting_,
                [](const Channel& channel) { return !channel.status().ok(); });
  if (std::optional<Channel> guest = TakeGuest()) return guest;

  auto accepted = listener_.Accept();
  if (!accepted.ok()) return accepted.status();
  if (*accepted) waiting_.emplace_back(**std::move(accepted));
  if (waiting_.size() > room_) waiting_.pop_front();
  return std::nullopt;
}

std::optional<Channel> Lobby::TakeGuest() {
  const auto found = std::ranges::find_if(waiting_, HasSaidHello);
  if (found == waiting_.end()) return std::nullopt;
  std::optional<Channel> guest = std::move(*found);
  waiting_.erase(found);
  return guest;
}

}  // namespace mrc::perf
