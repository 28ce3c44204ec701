// Events that a program fetches and acknowledges: those of a completion
// channel, or the asynchronous ones of a context. Thread-safe.

#ifndef MRC_API_EVENT_QUEUE_H_
#define MRC_API_EVENT_QUEUE_H_

#include <infiniband/verbs.h>

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "os/descriptor.h"

namespace mrc::api {

// A CQ or a QP. It must outlast the program's handling of its events.
class EventSource {
 public:
  void Fetched();
  void Acknowledge(uint64_t count);
  void AwaitAcknowledgements();

 private:
  std::mutex mutex_;
  std::condition_variable acknowledged_;
  uint64_t outstanding_ = 0;
};

struct Event {
  EventSource* source = nullptr;  // Null for the event of a port.
  const void* reader = nullptr;   // If set, no other reader is given it.
  ibv_event_type type{};
  int port = 0;
};

class EventQueue {
 public:
  // Ports change whether or not anyone listens, so older events are dropped.
  static constexpr size_t kMaxPortEvents = 1024;

  static absl::StatusOr<std::unique_ptr<EventQueue>> Create();

  // Readable while any event waits.
  int fd() const { return fd_.get(); }

  void Push(const Event& event);
  // The oldest event for `reader`. Waits as a read of the descriptor would: not
  // at all if it is non-blocking, and until a signal otherwise.
  absl::StatusOr<Event> Take(const void* reader = nullptr);
  // Drops the events of `source` that have not been fetched.
  void Discard(const EventSource& source);

 private:
  class Sleeper;

  explicit EventQueue(Descriptor fd) : fd_(std::move(fd)) {}
  std::optional<Event> TryTake(const void* reader);
  void ClearIfEmpty();

  const Descriptor fd_;
  std::mutex mutex_;
  std::deque<Event> events_;
  size_t port_events_ = 0;
  std::list<Sleeper*> sleepers_;
};

}  // namespace mrc::api

#endif  // MRC_API_EVENT_QUEUE_H_
