// The bytes of a control connection. They go by its socket and, once that has
// stalled, by a standby too. Whichever brings a byte first delivers it.

#ifndef MRC_PERFTEST_PEERS_BYTE_STREAM_H_
#define MRC_PERFTEST_PEERS_BYTE_STREAM_H_

#include <cstdint>
#include <string>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/string_view.h"
#include "base/time.h"
#include "connect/socket.h"

namespace mrc::perf {

using connect::Socket;
using connect::WaitForAny;

class Standby;

// Nothing here waits.
class ByteStream {
 public:
  // Returns false to stop the reading.
  using Reader = absl::FunctionRef<bool(absl::string_view)>;

  explicit ByteStream(Socket socket) : socket_(std::move(socket)) {}

  // `standby` must last until it is replaced by null.
  void SetStandby(Standby* standby) { standby_ = standby; }
  bool has_standby() const { return standby_ != nullptr; }
  // Whether either end has turned to its standby.
  bool diverted() const { return diverted_; }

  void Append(absl::string_view bytes);
  // Sends what it can of what has been appended.
  void Write();
  void Read(Reader reader);
  // Whether to Read and Write, though the socket has nothing to read.
  bool NeedsAttention(Instant now) const {
    return has_standby() && (diverted_ || now >= next_standby_poll_);
  }

  // Whether some bytes have yet to be handed to the socket or the standby.
  bool blocked() const {
    return written_ < end() && !(diverted_ && has_standby());
  }
  // Whether all bytes have reached the other machine, if there is a standby.
  bool delivered() const;
  // Nothing more will pass, either way.
  bool broken() const { return socket_lost_ && !has_standby(); }
  // Whether only the standby is left.
  bool socket_lost() const { return socket_lost_; }
  const Socket& socket() const { return socket_; }

 private:
  uint64_t end() const { return start_ + outbox_.size(); }
  absl::string_view From(uint64_t offset) const {
    return absl::string_view(outbox_).substr(offset - start_);
  }
  void WriteSocket();
  void WriteStandby();
  bool Deliver(uint64_t offset, absl::string_view bytes, Reader reader);
  void OnSocketError(int error);

  Socket socket_;
  Standby* standby_ = nullptr;
  bool diverted_ = false;
  bool socket_lost_ = false;
  int send_error_ = 0;

  // Offsets count from the start of the stream.
  std::string outbox_;
  uint64_t start_ = 0;  // Of `outbox_`.
  uint64_t written_ = 0;
  uint64_t acknowledged_ = 0;
  Instant last_progress_;
  Instant next_standby_poll_;
  uint64_t socket_read_ = 0;
  uint64_t received_ = 0;
};

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_PEERS_BYTE_STREAM_H_
