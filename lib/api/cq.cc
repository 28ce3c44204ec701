// Completion queues and their channels.

#include <utility>

#include "api/entry_point.h"
#include "api/objects.h"

namespace mrc::api {

extern "C" {

int mrc_create_comp_channel(mrc_context* context, mrc_comp_channel** channel) {
  return ErrnoOnFailure(
      __func__, {{"context", context}, {"channel", channel}}, [&] {
        auto events = EventQueue::Create();
        if (!events.ok()) return events.status();
        *channel = new mrc_comp_channel(*context, *std::move(events));
        return absl::OkStatus();
      });
}

int mrc_get_comp_channel_fd(mrc_comp_channel* channel, int* fd) {
  return MinusOneOnFailure(__func__, {{"channel", channel}, {"fd", fd}}, [&] {
    *fd = channel->events().fd();
    return absl::OkStatus();
  });
}

int mrc_destroy_comp_channel(mrc_comp_channel* channel) {
  return ErrnoOnFailure(__func__, {}, [&] { return Destroy(channel, "CQs"); });
}

mrc_cq* mrc_create_cq(mrc_context* context, int cqe, void* cq_context,
                      mrc_comp_channel* channel, int comp_vector) {
  return NullOnFailure<mrc_cq>(
      __func__, {{"context", context}}, [&]() -> absl::StatusOr<mrc_cq*> {
        absl::Status status =
            CqBase::Check(*context, cqe, channel, comp_vector);
        if (!status.ok()) return status;
        return new mrc_cq(*context, cqe, cq_context, channel, comp_vector);
      });
}

int mrc_destroy_cq(mrc_cq* cq) {
  return ErrnoOnFailure(__func__, {}, [&] { return Destroy(cq, "QPs"); });
}

int mrc_poll_cq(mrc_cq* cq, int num_entries, ibv_wc* wc) {
  return ValueOr(-1, __func__, {{"cq", cq}}, [&]() -> absl::StatusOr<int> {
    if (cq->ev_events)
      return Error(EINVAL, "cq is for EV events; use mrc_ctl_poll_ev_event");
    return cq->Poll(num_entries, wc);
  });
}

int mrc_req_notify_cq(mrc_cq* cq, int solicited_only) {
  return ErrnoOnFailure(__func__, {{"cq", cq}}, [&] {
    cq->Arm(solicited_only != 0);
    return absl::OkStatus();
  });
}

int mrc_get_cq_event(mrc_comp_channel* channel, mrc_cq** cq,
                     void** cq_context) {
  return MinusOneOnFailure(__func__, {{"channel", channel}, {"cq", cq}}, [&] {
    const absl::StatusOr<Event> event = channel->events().Take();
    if (!event.ok()) return event.status();
    *cq = static_cast<mrc_cq*>(event->source);
    if (cq_context != nullptr) *cq_context = (*cq)->user_context;
    return absl::OkStatus();
  });
}

void mrc_ack_cq_events(mrc_cq* cq, unsigned int nevents) {
  ErrnoOnFailure(__func__, {{"cq", cq}}, [&] {
    cq->Acknowledge(nevents);
    return absl::OkStatus();
  });
}

}  // extern "C"
}  // namespace mrc::api
