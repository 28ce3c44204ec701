// Brings a sender and a receiver together over TCP. Nothing here blocks, for
// one thread may drive both ends.
//
// The sender sends its card, the receiver answers with its own, and the sender
// says when its QPs are ready. The socket is then closed.

#ifndef MRC_NCCL_RENDEZVOUS_H_
#define MRC_NCCL_RENDEZVOUS_H_

#include <list>
#include <memory>

#include "connect/socket.h"
#include "nccl/receiver.h"
#include "nccl/sender.h"
#include "nccl/socket_address.h"

namespace mrc::nccl {

class Dialer;

// What NCCL carries from listen to connect.
struct Handle {
  uint64_t protocol;
  uint64_t secret;
  SocketAddress address;
  // Null as it travels. The sender keeps its progress here between calls.
  Dialer* dialer;
};
static_assert(sizeof(Handle) <= kHandleSize);

// One end of the TCP connection, and the card that is coming in on it.
struct Call {
  connect::Socket socket;
  Card card{};
  size_t card_bytes = 0;
};

class Listener {
 public:
  static absl::StatusOr<std::unique_ptr<Listener>> Open(SharedDevice device);

  const Handle& handle() const { return handle_; }
  // Null until a sender is ready. The receiver does not depend on the listener.
  absl::StatusOr<std::unique_ptr<Receiver>> Accept();

 private:
  explicit Listener(SharedDevice device) : device_(std::move(device)) {}

  absl::Status TakeCalls();
  absl::Status AnswerSender();

  SharedDevice device_;
  connect::Socket socket_;
  Handle handle_{};
  std::list<Call> unknown_calls_;
  Call sender_;
  std::unique_ptr<Receiver> receiver_;
};

class Dialer {
 public:
  static absl::StatusOr<std::unique_ptr<Dialer>> Start(SharedDevice device,
                                                       const Handle& handle,
                                                       uint32_t traffic_class);
  // Null until the receiver has answered.
  absl::StatusOr<std::unique_ptr<Sender>> Connect();

 private:
  explicit Dialer(const Handle& handle) : handle_(handle) {}

  absl::StatusOr<bool> ExchangeCards();
  absl::Status Unreachable(absl::string_view cause) const;

  const Handle handle_;
  Call call_;
  bool card_sent_ = false;
  std::unique_ptr<Sender> sender_;
};

}  // namespace mrc::nccl

#endif  // MRC_NCCL_RENDEZVOUS_H_
