// The asynchronous events of ports, and of verbs CQs, QPs and SRQs.

#include "api/entry_point.h"
#include "api/forward.h"
#include "verbs/cq.h"
#include "verbs/qp.h"
#include "verbs/srq.h"

namespace mrc::verbs {
namespace {

using api::IsForeign;

ibv_async_event ToAsyncEvent(const api::Event& event) {
  ibv_async_event result{};
  result.event_type = event.type;
  if (event.source == nullptr) {
    result.element.port_num = event.port;
  } else if (event.type == IBV_EVENT_CQ_ERR) {
    result.element.cq = ibv_cq_ex_to_cq(static_cast<VerbsCq*>(event.source));
  } else if (event.type == IBV_EVENT_SRQ_LIMIT_REACHED) {
    result.element.srq = static_cast<VerbsSrq*>(event.source);
  } else {
    result.element.qp = &static_cast<VerbsQp*>(event.source)->qp_base;
  }
  return result;
}

// False if the object is foreign.
template <typename Object>
bool Acknowledge(Object* object) {
  if (IsForeign(object)) return false;
  api::ErrnoOnFailure("ibv_ack_async_event", {{"event->element", Ours(object)}},
                      [&] {
                        Ours(object)->Acknowledge(1);
                        return absl::OkStatus();
                      });
  return true;
}

}  // namespace

extern "C" {

int ibv_get_async_event(ibv_context* context, ibv_async_event* event) {
  if (IsForeign(context)) return MRC_REAL(ibv_get_async_event)(context, event);
  return api::MinusOneOnFailure(
      __func__, {{"context", Ours(context)}, {"event", event}}, [&] {
        const auto taken = Ours(context)->TakeEvent();
        if (taken.ok()) *event = ToAsyncEvent(*taken);
        return taken.status();
      });
}

void ibv_ack_async_event(ibv_async_event* event) {
  if (event == nullptr) return;
  switch (event->event_type) {
    case IBV_EVENT_CQ_ERR:
      if (Acknowledge(event->element.cq)) return;
      break;
    case IBV_EVENT_SRQ_LIMIT_REACHED:
      if (Acknowledge(event->element.srq)) return;
      break;
    case IBV_EVENT_QP_LAST_WQE_REACHED:
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
      if (Acknowledge(event->element.qp)) return;
      break;
    default:
      // Of the others we raise only those of ports, which libibverbs ignores.
      break;
  }
  MRC_REAL(ibv_ack_async_event)(event);
}

}  // extern "C"
}  // namespace mrc::verbs
