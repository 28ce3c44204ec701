#include "peers/channel.h"

#include <poll.h>

#include <cerrno>

#include "base/error.h"
#include "clock.h"
#include "os/interrupt.h"

namespace mrc::perf {
namespace {

// Well above what mrc_perf sends, so that another program cannot fill
// memory.
constexpr size_t kMaxHello = 16 << 10;
constexpr size_t kMaxLine = 8 << 20;
constexpr size_t kMaxInbox = 16;

// Signs of life within the peer's patience.
constexpr double kSignsOfLife = 4;

}  // namespace

void Channel::Send(const Message& message) {
  since_spoke_ = {};
  if (closed_) return;
  stream_.Append(Encode(message) + '\n');
  stream_.Write();
  while (stream_.blocked() && !closed_) {
    // The peer may be sending too, or may have said why it left.
    Read();
    if (closed_ || !stream_.blocked() || socket().WaitBriefly(POLLIN | POLLOUT))
      continue;
    if (absl::Status status = CheckInterrupt(); !status.ok()) Close(status);
  }
}

void Channel::SendFailure(const absl::Status& cause) {
  if (std::exchange(failure_known_, true)) return;
  Send(Failure{std::string(cause.message()), ErrnoOf(cause) == EINTR});
}

void Channel::Read() {
  if (closed_) return;
  const bool had_socket = !stream_.socket_lost();
  stream_.Read([&](absl::string_view bytes) {
    OnBytes(bytes);
    return !closed_;
  });
  if (stream_.broken()) return Close(Gone());
  // Only sending shows whether the standby works.
  if (had_socket && stream_.socket_lost())
    stream_.Append(Encode(Alive{}) + '\n');
  stream_.Write();
}

void Channel::SetStandby(Standby* standby) {
  stream_.SetStandby(standby);
  if (stream_.broken()) Close(Gone());
}

void Channel::OnBytes(absl::string_view bytes) {
  for (const char byte : bytes) {
    if (closed_) return;
    if (byte != '\n' && unread_.size() < (hello_ ? kMaxLine : kMaxHello)) {
      unread_ += byte;
      continue;
    }
    absl::StatusOr<Message> message = Decode(std::exchange(unread_, {}));
    if (!message.ok()) return Close(message.status());
    OnMessage(*std::move(message));
  }
}

void Channel::OnMessage(Message message) {
  since_heard_ = {};
  if (const auto* failure = std::get_if<Failure>(&message)) {
    failure_known_ = true;
    status_.Update(Error(failure->interrupted ? EINTR : ECONNABORTED, "at ",
                         name_, ": ", failure->cause));
  } else if (Is<Hello>(message) == hello_.has_value() ||
             inbox_.size() == kMaxInbox) {
    Close(Error(EPROTO, name_, " sends messages out of turn"));
  } else if (Is<Hello>(message)) {
    hello_ = std::get<Hello>(std::move(message));
  } else if (!Is<Alive>(message)) {
    inbox_.push_back(std::move(message));
  }
}

void Channel::KeepAlive(Duration elapsed, Duration patience) {
  since_heard_ += elapsed;
  since_spoke_ += elapsed;
  if (since_heard_ > patience && !closed_) {
    const absl::Status silence = Error(
        ETIMEDOUT, name_, " has said nothing for ", ToSeconds(patience), " s: ",
        hello_ ? "it is stopped, or cannot be reached"
               : "it is busy with another client, or is another program",
        ". --peer_timeout sets that time");
    SendFailure(silence);
    Close(silence);
  }
  if (hello_ && ToSeconds(since_spoke_) * kSignsOfLife > hello_->patience) {
    Send(Alive{});
  }
}

void Channel::ForgetFailure() {
  inbox_.clear();
  status_ = absl::OkStatus();
  failure_known_ = false;
}

void Channel::Close(const absl::Status& cause) {
  closed_ = true;
  status_.Update(cause);
}

absl::Status Channel::Gone() const {
  return Error(ECONNRESET, name_,
               " has gone: it was killed, or its machine cannot be reached");
}

}  // namespace mrc::perf
