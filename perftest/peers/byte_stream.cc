#include "peers/byte_stream.h"

#include <algorithm>
#include <cerrno>

#include "base/error.h"
#include "clock.h"
#include "peers/standby.h"

namespace mrc::perf {
namespace {

// Longer than TCP delays an acknowledgement.
constexpr Duration kStall = 300ms;
constexpr Duration kIdleStandbyPeriod = 20ms;
// So that another program cannot keep this end reading.
constexpr int kMaxReadsAtOnce = 256;

}  // namespace

void ByteStream::Append(absl::string_view bytes) {
  if (acknowledged_ == end()) last_progress_ = Now();
  outbox_.append(bytes.data(), bytes.size());
}

void ByteStream::Write() {
  if (outbox_.empty()) return;
  WriteSocket();
  if (has_standby()) {
    WriteStandby();
  } else {
    acknowledged_ = written_;
  }
  outbox_.erase(0, acknowledged_ - start_);
  start_ = acknowledged_;
}

void ByteStream::WriteSocket() {
  while (written_ < end() && !socket_lost_) {
    const absl::string_view rest = From(written_);
    const absl::StatusOr<size_t> sent = socket_.Send(rest.data(), rest.size());
    // The next read ends the socket, after what the peer said before it left.
    if (send_error_ == 0) send_error_ = ErrnoOf(sent.status());
    if (sent.value_or(0) == 0) return;
    written_ += *sent;
  }
}

void ByteStream::WriteStandby() {
  const uint64_t reached = socket_lost_ ? standby_->delivered()
                                        : written_ - socket_.Unacknowledged();
  if (reached > acknowledged_ && reached <= end()) {
    acknowledged_ = reached;
    written_ = std::max(written_, reached);
    last_progress_ = Now();
  }
  diverted_ |= acknowledged_ < end() && Now() - last_progress_ > kStall;
  const uint64_t next = std::max(acknowledged_, standby_->delivered());
  if (diverted_ && next <= end()) standby_->Offer({next, From(next)});
}

bool ByteStream::delivered() const {
  if (!has_standby()) return true;
  // The peer may be waiting to hear that its last piece was taken.
  return standby_->idle() &&
         std::max(acknowledged_, standby_->delivered()) == end();
}

void ByteStream::Read(Reader reader) {
  for (int reads = 0; reads < kMaxReadsAtOnce && !socket_lost_; ++reads) {
    char bytes[4096];
    const absl::StatusOr<size_t> count = socket_.Receive(bytes, sizeof(bytes));
    if (const int error = ErrnoOf(count.status()))
      OnSocketError(error == EPIPE ? send_error_ : error);
    if (count.value_or(0) == 0) break;
    const uint64_t offset = std::exchange(socket_read_, socket_read_ + *count);
    if (!Deliver(offset, {bytes, *count}, reader)) return;
  }

  if (!has_standby() || (!diverted_ && Now() < next_standby_poll_)) return;
  next_standby_poll_ = Now() + kIdleStandbyPeriod;
  standby_->Poll();
  // What comes before a piece may still be in the socket.
  if (const auto piece = standby_->Peek();
      piece && piece->offset <= received_) {
    diverted_ = true;
    Deliver(piece->offset, piece->bytes, reader);
    if (has_standby()) standby_->Take();
  }
  if (has_standby() && standby_->failed()) standby_ = nullptr;
}

bool ByteStream::Deliver(uint64_t offset, absl::string_view bytes,
                         Reader reader) {
  bytes.remove_prefix(std::min<uint64_t>(received_ - offset, bytes.size()));
  received_ += bytes.size();
  return reader(bytes);
}

// A socket that has timed out at the other end may answer with a reset.
void ByteStream::OnSocketError(int error) {
  socket_lost_ = true;
  if (error == 0 || error == EPIPE || (error == ECONNRESET && !diverted_)) {
    standby_ = nullptr;
  }
  diverted_ |= has_standby();
}

}  // namespace mrc::perf
