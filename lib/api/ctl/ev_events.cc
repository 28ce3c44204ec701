// mrc_ctl.h: the CQ of EV events.

#include <atomic>
#include <deque>
#include <mutex>
#include <thread>

#include "api/ctl/common.h"
#include "controller/event_log.h"
#include "os/thread.h"

namespace mrc::api {

// Moves events from the device's log to a CQ, on a thread of its own.
class EvEventFeed {
 public:
  EvEventFeed(control::EventLog log, CompletionQueue& bell, size_t capacity,
              size_t stride)
      : log_(std::move(log)),
        bell_(bell),
        capacity_(capacity),
        stride_(stride),
        cursor_(log_.End()),
        thread_(StartThread([this] { Run(); })) {}
  EvEventFeed(const EvEventFeed&) = delete;
  EvEventFeed& operator=(const EvEventFeed&) = delete;
  ~EvEventFeed() {
    stopping_ = true;
    log_.Wake();
    thread_.join();
  }

  int Poll(int most, mrc_ctl_ev_event* out) {
    const std::lock_guard lock(mutex_);
    int count = 0;
    for (; count < most && !events_.empty(); events_.pop_front()) {
      std::memcpy(reinterpret_cast<char*>(out) + count++ * stride_,
                  &events_.front(), stride_);
    }
    return count;
  }

 private:
  void Run() {
    while (!stopping_) {
      while (const auto event = log_.Read(cursor_)) {
        if (event->ev_profile && Offer(*event)) Ring();
      }
      log_.Wait(cursor_, 100ms);
    }
  }

  bool Offer(const control::PathEvent& event) {
    const std::lock_guard lock(mutex_);
    if (events_.size() == capacity_) {
      ++cursor_.missed;
      return false;
    }
    events_.push_back({*event.ev_profile, ToPublic(event.ev),
                       static_cast<uint32_t>(std::exchange(cursor_.missed, 0)),
                       event.state == PathState::kGood
                           ? MRC_CTL_EV_GOOD
                           : MRC_CTL_EV_ASSUMED_BAD});
    return true;
  }

  // A completion that passes through the queue notifies the channel, if it is
  // armed.
  void Ring() {
    Completion token{};
    token.solicited = true;
    bell_.Push({&token, 1});
    bell_.Pop({&token, 1});
  }

  const control::EventLog log_;
  CompletionQueue& bell_;
  const size_t capacity_;
  const size_t stride_;
  control::EventLog::Cursor cursor_;
  std::mutex mutex_;
  std::deque<mrc_ctl_ev_event> events_;
  std::atomic<bool> stopping_ = false;
  std::thread thread_;
};

extern "C" {

mrc_cq* mrc_ctl_create_ev_event_cq(mrc_context* context, int cqe,
                                   void* cq_context, mrc_comp_channel* channel,
                                   int comp_vector) {
  return NullOnFailure<mrc_cq>(
      __func__, {{"context", context}}, [&]() -> absl::StatusOr<mrc_cq*> {
        const auto controller = ControllerOf(context->device());
        absl::Status status = controller.status();
        status.Update(CqBase::Check(*context, cqe, channel, comp_vector));
        if (!status.ok()) return status;
        auto log = control::EventLog::Open((*controller)->folder());
        if (!log.ok()) return log.status();
        const bool has_state = context->api_version == 0 ||
                               context->api_version >= MRC_CTL_API_VER(1, 0, 1);
        auto cq = std::make_unique<mrc_cq>(*context, 1, cq_context, channel, 0);
        cq->ev_events = std::make_shared<EvEventFeed>(
            *std::move(log), cq->queue(), cqe,
            has_state ? sizeof(mrc_ctl_ev_event)
                      : offsetof(mrc_ctl_ev_event, state));
        return cq.release();
      });
}

int mrc_ctl_poll_ev_event(mrc_cq* cq, int num_entries,
                          mrc_ctl_ev_event* events) {
  int count = 0;
  const int error = ErrnoOnFailure(__func__, {{"cq", cq}}, [&] {
    if (!cq->ev_events) return Error(EINVAL, "cq is not for EV events");
    const auto array = ArrayOf("events", events, num_entries, SIZE_MAX);
    if (array.ok()) count = cq->ev_events->Poll(num_entries, events);
    return array.status();
  });
  return error != 0 ? -error : count;
}

}  // extern "C"
}  // namespace mrc::api
