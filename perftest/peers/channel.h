// Messages to and from one other end.

#ifndef MRC_PERFTEST_PEERS_CHANNEL_H_
#define MRC_PERFTEST_PEERS_CHANNEL_H_

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/status.h"
#include "base/time.h"
#include "peers/byte_stream.h"
#include "peers/messages.h"

namespace mrc::perf {

class Channel {
 public:
  explicit Channel(Socket socket) : stream_(std::move(socket)) {}

  // Errors call the peer this: "the server", "rank 3".
  void SetName(std::string name) { name_ = std::move(name); }

  // If it cannot be sent, the channel fails.
  void Send(const Message& message);
  // Tells the peer why this end stops, unless either has said so already.
  void SendFailure(const absl::Status& cause);
  // Also drops the messages that have not been taken.
  void ForgetFailure();

  // Reads what has arrived, and sends what is left, without waiting.
  void Read();
  // Shows the peer that this end lives, and fails if the peer has not done so
  // for `patience`. `elapsed` is the time since the last call.
  void KeepAlive(Duration elapsed, Duration patience);

  // Whether Read has found a T. Take requires that.
  template <typename T>
  bool Has() const {
    return std::ranges::any_of(inbox_, Is<T>);
  }
  template <typename T>
  T Take() {
    const auto found = std::ranges::find_if(inbox_, Is<T>);
    T message = std::get<T>(std::move(*found));
    inbox_.erase(found);
    return message;
  }

  // `standby` must last until it is replaced by null.
  void SetStandby(Standby* standby);

  const Socket& socket() const { return stream_.socket(); }
  const ByteStream& stream() const { return stream_; }
  const std::optional<Hello>& hello() const { return hello_; }
  // An error once the peer has failed or gone.
  const absl::Status& status() const { return status_; }
  // Nothing more will arrive.
  bool closed() const { return closed_; }
  // Whether either end has sent a Failure.
  bool failure_known() const { return failure_known_; }

 private:
  template <typename T>
  static bool Is(const Message& message) {
    return std::holds_alternative<T>(message);
  }

  void OnBytes(absl::string_view bytes);
  void OnMessage(Message message);
  void Close(const absl::Status& cause);
  absl::Status Gone() const;

  ByteStream stream_;
  std::string name_ = "the peer";
  std::string unread_;
  std::optional<Hello> hello_;
  std::vector<Message> inbox_;
  absl::Status status_;
  bool closed_ = false;
  bool failure_known_ = false;
  Duration since_heard_{};
  Duration since_spoke_{};
};

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_PEERS_CHANNEL_H_
