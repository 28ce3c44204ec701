// What lies behind our rdma_event_channel, rdma_cm_event and rdma_cm_id.

#ifndef MRC_CM_OBJECTS_H_
#define MRC_CM_OBJECTS_H_

#include <rdma/rdma_cma.h>

#include <deque>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "api/event_queue.h"
#include "api/handle.h"
#include "cm/message.h"
#include "connect/socket.h"

namespace mrc::cm {

using kernel::SocketAddress;

// The source of each entry is an Id, which has the event itself.
struct Channel : rdma_event_channel, api::Handle {
  explicit Channel(std::unique_ptr<api::EventQueue> events)
      : rdma_event_channel{events->fd()}, queue(std::move(events)) {}

  const std::unique_ptr<api::EventQueue> queue;
  std::optional<std::thread::id> fetcher;  // Of the latest event.
};

struct Event : rdma_cm_event {
  Event(rdma_cm_id& about, rdma_cm_event_type type, int code = 0)
      : rdma_cm_event{&about, nullptr, type, code, {}} {}

  decltype(Message::data) data{};
};

// A Manager's lock guards every one.
struct Id : rdma_cm_id, api::Handle, api::EventSource {
  enum class State : uint8_t {
    kIdle,
    kBound,
    kListening,
    // Of the end that connects.
    kAddressResolved,
    kRouteResolved,
    kAwaitingListener,
    kDialing,
    kAwaitingReply,
    kReplied,
    // Of the end that accepts. The program does not know of one in the first.
    kAwaitingRequest,
    kRequested,
    kAwaitingReady,

    kEstablished,
    kDisconnected,
    kRefused,
  };
  struct Option {
    int level;
    int name;
    std::vector<uint8_t> value;
  };

  Id() : rdma_cm_id{} {}

  bool datagrams() const { return qp_type == IBV_QPT_UD; }
  // Whether librdmacm does all the work.
  bool is_proxy() const { return real != nullptr && socket.fd() < 0; }
  SocketAddress source() const {
    return SocketAddress::From(&route.addr.src_addr);
  }
  SocketAddress destination() const {
    return SocketAddress::From(&route.addr.dst_addr);
  }

  void Raise(std::unique_ptr<Event> news) {
    pending.push_back(std::move(news));
    events->queue->Push({.source = this});
  }
  void Raise(rdma_cm_event_type type, int status = 0) {
    Raise(std::make_unique<Event>(*this, type, status));
  }

  std::shared_ptr<Channel> events;
  bool synchronous = false;  // The channel is its own, and each call waits.
  std::deque<std::unique_ptr<Event>> pending;
  Id* listener = nullptr;  // Until the program has fetched its request.

  State state = State::kIdle;
  connect::Socket socket;
  Instant deadline = kNever;
  Message own;
  Message peer;
  Message arriving;
  size_t arrived = 0;  // Bytes of that.
  uint8_t redials = 0;
  uint8_t gid_index = 0;
  ibv_sa_path_rec path{};

  connect::Socket::Sharing sharing;
  std::optional<uint8_t> ack_timeout;
  std::vector<Option> options;  // All that were set, in case `real` is made.
  // For the QPs of a listener of rdma_create_ep.
  std::optional<std::pair<ibv_pd*, ibv_qp_init_attr>> qp_for_requests;

  // librdmacm's, for another provider's device. A listener on every address has
  // this and a socket.
  rdma_cm_id* real = nullptr;
};

}  // namespace mrc::cm

#endif  // MRC_CM_OBJECTS_H_
