// What stands between a verbs program and its QP.

#ifndef MRC_MESSAGE_SERVICE_H_
#define MRC_MESSAGE_SERVICE_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <variant>
#include <vector>

#include "base/address.h"
#include "base/time.h"
#include "message/protocol.h"
#include "transport/work.h"

namespace mrc::message {

class SharedReceives;
class Windows;

constexpr bool IsSend(Operation operation) {
  return operation >= Operation::kSend &&
         operation <= Operation::kSendWithInvalidate;
}
// A Read or an atomic.
constexpr bool IsFetch(Operation operation) {
  return operation >= Operation::kRead && operation <= Operation::kFetchAndAdd;
}

// What a peer may do to memory.
struct Rights {
  bool write = false;
  bool read = false;
  bool atomic = false;
};

struct Operands {
  uint64_t compare_or_add;
  uint64_t swap;
};
// The part of a region that a window shows.
struct Binding {
  uint64_t address;
  uint64_t length;
  uint32_t region_key;
  Rights rights;
  bool zero_based;
};
// Of a datagram.
struct Destination {
  IpAddress source;
  IpAddress address;
  Qpn qpn;
  uint32_t qkey;
  uint8_t traffic_class;
};

// For a Read or an atomic, `source` takes the result. A key to be invalidated
// is in `immediate`, and a window's new key in `rkey`.
struct Request : SendRequest {
  bool fence = false;
  std::variant<std::monostate, Operands, Binding, Destination> more{};
};

// Fixed at creation. What the pointers refer to must outlive the QP.
struct Setup {
  bool datagrams = false;
  uint32_t max_receive_sges = 1;
  Windows* windows = nullptr;
  SharedReceives* shared = nullptr;
  // As if each end had used so many receives. The peer must have the same.
  ReceiveNumber first_receive{};
};

// These may change at any time. The first two take the codes of ibv_qp_attr.
struct Attributes {
  static constexpr uint8_t kEndlessRetries = 7;

  uint8_t rnr_retry = kEndlessRetries;
  uint8_t min_rnr_timer = 12;
  Rights rights{true, true, true};
  uint32_t qkey = 0;
};

// It runs within the engine, so it makes progress without a caller.
class Service {
 public:
  Service() = default;
  Service(const Service&) = delete;
  Service& operator=(const Service&) = delete;
  virtual ~Service() = default;

  // How many more requests the send queue takes. From any thread.
  uint32_t room() const { return room_.load(std::memory_order_relaxed); }

  // Each is for a state that allows it.
  virtual PostResult PostSend(const Request& request) = 0;
  virtual PostResult PostReceive(const ReceiveRequest& request) = 0;
  // Whether posting a receive would give Settle something to do.
  virtual bool AwaitsReceive() const = 0;

  // After anything has happened to the QP, and at deadline(). Appends
  // completions.
  virtual void Settle(std::vector<Completion>& sends,
                      std::vector<Completion>& receives) = 0;
  virtual Instant deadline() const = 0;
  // After the QP has been reset.
  virtual void Reset() = 0;
  // Whether completed requests may still have to be sent again.
  virtual bool Lingers() const { return false; }

  Attributes attributes;

 protected:
  void set_room(uint32_t room) { room_.store(room, std::memory_order_relaxed); }

 private:
  std::atomic<uint32_t> room_ = 0;
};

}  // namespace mrc::message

#endif  // MRC_MESSAGE_SERVICE_H_
