#include "nccl/rendezvous.h"

#include <sys/random.h>

#include <utility>

namespace mrc::nccl {
namespace {

using connect::Socket;

constexpr size_t kMaxUnknownCalls = 64;

// False while the socket is still connecting. Once it has, its empty buffer
// takes a message this small whole.
template <typename Message>
absl::StatusOr<bool> Tell(const Socket& socket, const Message& message) {
  const absl::StatusOr<size_t> sent = socket.Send(&message, sizeof message);
  if (!sent.ok()) return sent.status();
  if (*sent % sizeof message != 0) return Error(ENOBUFS, "its socket is full");
  return *sent != 0;
}

// Whether all of the message has come. `done` counts its bytes.
template <typename Message>
absl::StatusOr<bool> Hear(const Socket& socket, Message& message,
                          size_t& done) {
  const absl::StatusOr<size_t> count = socket.Receive(
      reinterpret_cast<char*>(&message) + done, sizeof message - done);
  if (!count.ok()) return count.status();
  done += *count;
  return done == sizeof message;
}

absl::Status SenderLeft(const absl::Status& cause) {
  return Error(ECONNRESET, "the sender did not finish connecting (",
               cause.message(), "); its log may say why");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Listener>> Listener::Open(SharedDevice device) {
  const absl::StatusOr<SocketAddress> chosen =
      device->is_local() ? LoopbackAddress() : ChooseSocketAddress();
  if (!chosen.ok()) return chosen.status();
  absl::StatusOr<Socket> socket = Socket::Listen(*chosen);
  if (!socket.ok()) return socket.status();
  std::unique_ptr<Listener> listener(new Listener(std::move(device)));
  Handle& handle = listener->handle_;
  handle.protocol = kProtocol;
  handle.address = socket->LocalAddress();
  listener->socket_ = *std::move(socket);
  if (getentropy(&handle.secret, sizeof handle.secret) != 0)
    return SystemError("cannot make a secret");
  return listener;
}

absl::StatusOr<std::unique_ptr<Receiver>> Listener::Accept() {
  if (receiver_ == nullptr) {
    if (const absl::Status status = TakeCalls(); !status.ok()) return status;
    return nullptr;
  }
  uint8_t ready = 0;
  size_t done = 0;
  const absl::StatusOr<bool> heard = Hear(sender_.socket, ready, done);
  if (!heard.ok()) return SenderLeft(heard.status());
  if (!*heard) return nullptr;
  sender_ = {};
  return std::move(receiver_);
}

// Anyone may call, a health probe say. Those who lack the secret are dropped,
// and those who say nothing hold up nobody.
absl::Status Listener::TakeCalls() {
  auto accepted = socket_.Accept();
  if (!accepted.ok()) return accepted.status();
  if (*accepted) {
    if (unknown_calls_.size() == kMaxUnknownCalls) unknown_calls_.pop_front();
    unknown_calls_.push_back({**std::move(accepted)});
  }
  for (auto call = unknown_calls_.begin(); call != unknown_calls_.end();) {
    const auto whole = Hear(call->socket, call->card, call->card_bytes);
    if (whole.ok() && !*whole) {
      ++call;
    } else if (whole.ok() && call->card.secret == handle_.secret) {
      sender_ = std::move(*call);
      unknown_calls_.erase(call);
      return AnswerSender();
    } else {
      call = unknown_calls_.erase(call);
    }
  }
  return absl::OkStatus();
}

absl::Status Listener::AnswerSender() {
  auto receiver = Receiver::Create(device_, sender_.card);
  if (!receiver.ok()) {
    sender_ = {};
    return receiver.status();
  }
  receiver_ = *std::move(receiver);
  const absl::Status sent = Tell(sender_.socket, receiver_->card()).status();
  return sent.ok() ? sent : SenderLeft(sent);
}

absl::StatusOr<std::unique_ptr<Dialer>> Dialer::Start(SharedDevice device,
                                                      const Handle& handle,
                                                      uint32_t traffic_class) {
  std::unique_ptr<Dialer> dialer(new Dialer(handle));
  auto sender = Sender::Create(std::move(device), traffic_class);
  if (!sender.ok()) return sender.status();
  dialer->sender_ = *std::move(sender);

  absl::StatusOr<Socket> socket = Socket::Dial(handle.address);
  if (!socket.ok()) return dialer->Unreachable(socket.status().message());
  dialer->call_.socket = *std::move(socket);
  return dialer;
}

absl::StatusOr<bool> Dialer::ExchangeCards() {
  if (card_sent_) return Hear(call_.socket, call_.card, call_.card_bytes);
  Card card = sender_->card();
  card.secret = handle_.secret;
  const absl::StatusOr<bool> sent = Tell(call_.socket, card);
  if (!sent.ok()) return sent;
  card_sent_ = *sent;
  return false;
}

absl::StatusOr<std::unique_ptr<Sender>> Dialer::Connect() {
  absl::StatusOr<bool> step = ExchangeCards();
  if (step.ok() && !*step) return nullptr;
  if (step.ok()) {
    const absl::Status status = sender_->Connect(call_.card);
    if (!status.ok()) return status;
    step = Tell(call_.socket, uint8_t{1});
  }
  if (!step.ok()) return Unreachable(step.status().message());
  return std::move(sender_);
}

absl::Status Dialer::Unreachable(absl::string_view cause) const {
  return Error(ECONNRESET, "cannot reach the receiver at ",
               handle_.address.address().ToString(), " port ",
               handle_.address.port(), " (", cause,
               "); see its log, and check NCCL_SOCKET_IFNAME and that both "
               "ends use the same kind of MRC_DEVICE");
}

}  // namespace mrc::nccl
