// The context that a channel, CQ or QP is made from: MRC's, or that of verbs.

#ifndef MRC_API_OWNER_H_
#define MRC_API_OWNER_H_

#include "api/event_queue.h"
#include "api/handle.h"
#include "device/device.h"

namespace mrc::api {

class Owner : public Handle {
 public:
  Owner(Device& device, EventQueue& events)
      : device_(device), events_(events) {}

  Device& device() const { return device_; }
  // Behind async_fd. A verbs context shares it with its MRC contexts.
  EventQueue& events() const { return events_; }

  // Queues an asynchronous event that only this owner is given.
  void Raise(EventSource& source, ibv_event_type type) const {
    events_.Push({.source = &source, .reader = this, .type = type});
  }
  absl::StatusOr<Event> TakeEvent() const { return events_.Take(this); }

  // Most programs give every CQ a comp_vector of 0 and mean nothing by it, so
  // the vectors count only once one has been another.
  std::atomic<bool> chooses_engines = false;

 protected:
  ~Owner() = default;

 private:
  Device& device_;
  EventQueue& events_;
};

}  // namespace mrc::api

#endif  // MRC_API_OWNER_H_
