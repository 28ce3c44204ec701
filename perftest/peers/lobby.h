// A listening port, and the connections to it that have yet to say Hello. None
// of those can hold up another.

#ifndef MRC_PERFTEST_PEERS_LOBBY_H_
#define MRC_PERFTEST_PEERS_LOBBY_H_

#include <cstdint>
#include <deque>
#include <optional>

#include "absl/status/statusor.h"
#include "peers/channel.h"

namespace mrc::perf {

class Lobby {
 public:
  // `expected` peers may connect at the same moment.
  static absl::StatusOr<Lobby> Open(uint16_t port, size_t expected);

  // A connection that has said Hello, if there is one after a brief wait.
  absl::StatusOr<std::optional<Channel>> Poll();

  uint16_t port() const { return listener_.LocalAddress().port(); }

 private:
  Lobby(Socket listener, size_t room)
      : listener_(std::move(listener)), room_(room) {}

  std::optional<Channel> TakeGuest();

  Socket listener_;
  size_t room_;
  std::deque<Channel> waiting_;  // The oldest first.
};

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_PEERS_LOBBY_H_
