// Answers the peer's Reads and atomics.

#ifndef MRC_MESSAGE_SERVER_H_
#define MRC_MESSAGE_SERVER_H_

#include <cstdint>

#include "base/fifo.h"
#include "message/carrier.h"
#include "transport/inbox.h"

namespace mrc::message {

class Server {
 public:
  // So many responses may be in the carrier's queue.
  static constexpr uint32_t kMostCarried = 28;

  explicit Server(const Carrier& carrier) : carrier_(carrier) {}

  // Whether the peer has yet to acknowledge a response.
  bool busy() const { return carried_ != 0 || !responses_.empty(); }

  const Inbox::Refusal* OnFetch(Type type, const Fetch& fetch);
  void OnRetired() { --carried_; }
  void Settle();

 private:
  struct Response {
    Sge source;  // Of a Read.
    uint64_t value;
    bool is_value;
  };

  const Carrier& carrier_;
  Fifo<Response> responses_;
  uint32_t carried_ = 0;
};

}  // namespace mrc::message

#endif  // MRC_MESSAGE_SERVER_H_
