// The calls that make and destroy channels and ids, and that fetch events.

#include <rdma/rdma_cma.h>

#include <algorithm>

#include "cm/call.h"
#include "cm/manager.h"
#include "cm/proxy.h"

namespace mrc::cm {
namespace {

// Null if it is librdmacm's.
std::shared_ptr<Channel> Find(rdma_event_channel* channel) {
  const std::lock_guard lock(Manager::Get().mutex);
  return Manager::Get().Find(channel);
}

}  // namespace

extern "C" {

rdma_event_channel* rdma_create_event_channel() {
  if (IsRealCaller(__builtin_return_address(0)))
    return MRC_REAL_CM(rdma_create_event_channel)();
  return api::NullOnFailure<Channel>(
      __func__, {}, []() -> absl::StatusOr<Channel*> {
        const std::lock_guard lock(Manager::Get().mutex);
        const auto channel = Manager::Get().MakeChannel();
        if (!channel.ok()) return channel.status();
        return channel->get();
      });
}

void rdma_destroy_event_channel(rdma_event_channel* channel) {
  if (channel != nullptr && Find(channel) == nullptr)
    return MRC_REAL_CM(rdma_destroy_event_channel)(channel);
  const std::lock_guard lock(Manager::Get().mutex);
  Manager::Get().Forget(channel);
}

int rdma_create_id(rdma_event_channel* channel, rdma_cm_id** id, void* context,
                   rdma_port_space ps) {
  const std::shared_ptr<Channel> own = Find(channel);
  if (channel != nullptr ? own == nullptr
                         : IsRealCaller(__builtin_return_address(0)))
    return MRC_REAL_CM(rdma_create_id)(channel, id, context, ps);
  return api::MinusOneOnFailure(__func__, {{"id", id}}, [&] {
    if (ps != RDMA_PS_TCP && ps != RDMA_PS_UDP && ps != RDMA_PS_IB &&
        ps != RDMA_PS_IPOIB)
      return Error(EINVAL, "ps is no rdma_port_space");
    if (own != nullptr && own->inherited())
      return Error(EPERM, "channel belongs to the parent process");
    const std::lock_guard lock(Manager::Get().mutex);
    const absl::StatusOr<Id*> made = Manager::Get().MakeId(own, ps);
    if (!made.ok()) return made.status();
    *id = *made;
    (*id)->context = context;
    return absl::OkStatus();
  });
}

int rdma_destroy_id(rdma_cm_id* id) {
  Id* const own = Ours(id);
  if (own == nullptr && id != nullptr) return MRC_REAL_CM(rdma_destroy_id)(id);
  return api::MinusOneOnFailure(__func__, {{"id", id}}, [&] {
    if (!own->inherited()) Manager::Get().Destroy(*own);
    return absl::OkStatus();
  });
}

int rdma_migrate_id(rdma_cm_id* id, rdma_event_channel* channel) {
  Id* const own = Ours(id);
  if (own == nullptr && id != nullptr)
    return MRC_REAL_CM(rdma_migrate_id)(id, channel);
  return api::MinusOneOnFailure(__func__, {{"id", own}}, [&] {
    Manager& manager = Manager::Get();
    const std::lock_guard lock(manager.mutex);
    const std::shared_ptr<Channel> to = manager.Find(channel);
    if (channel != nullptr
            ? to == nullptr || (own->synchronous && to == own->events)
            : own->synchronous)
      return Error(EINVAL, "channel is not one that the id can move to");
    manager.Acknowledge(std::exchange(own->event, nullptr));
    return manager.Migrate(*own, to);
  });
}

int rdma_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  const std::shared_ptr<Channel> own = Find(channel);
  if (own == nullptr && channel != nullptr)
    return MRC_REAL_CM(rdma_get_cm_event)(channel, event);
  return api::MinusOneOnFailure(
      __func__, {{"channel", own.get()}, {"event", event}}, [&] {
        const auto fetched = Manager::Get().Fetch(*own);
        if (fetched.ok()) *event = *fetched;
        return fetched.status();
      });
}

int rdma_ack_cm_event(rdma_cm_event* event) {
  if (event == nullptr)
    return api::MinusOneOnFailure(__func__, {{"event", event}}, absl::OkStatus);
  if (const std::lock_guard lock(Manager::Get().mutex);
      Manager::Get().Acknowledge(event))
    return 0;
  return MRC_REAL_CM(rdma_ack_cm_event)(event);
}

const char* rdma_event_str(rdma_cm_event_type event) {
  static constexpr const char* kNames[] = {
      "RDMA_CM_EVENT_ADDR_RESOLVED",   "RDMA_CM_EVENT_ADDR_ERROR",
      "RDMA_CM_EVENT_ROUTE_RESOLVED",  "RDMA_CM_EVENT_ROUTE_ERROR",
      "RDMA_CM_EVENT_CONNECT_REQUEST", "RDMA_CM_EVENT_CONNECT_RESPONSE",
      "RDMA_CM_EVENT_CONNECT_ERROR",   "RDMA_CM_EVENT_UNREACHABLE",
      "RDMA_CM_EVENT_REJECTED",        "RDMA_CM_EVENT_ESTABLISHED",
      "RDMA_CM_EVENT_DISCONNECTED",    "RDMA_CM_EVENT_DEVICE_REMOVAL",
      "RDMA_CM_EVENT_MULTICAST_JOIN",  "RDMA_CM_EVENT_MULTICAST_ERROR",
      "RDMA_CM_EVENT_ADDR_CHANGE",     "RDMA_CM_EVENT_TIMEWAIT_EXIT"};
  return static_cast<size_t>(event) < std::size(kNames) ? kNames[event]
                                                        : "UNKNOWN EVENT";
}

ibv_context** rdma_get_devices(int* num_devices) {
  if (num_devices != nullptr) *num_devices = 0;
  return api::NullOnFailure<ibv_context*>(
      __func__, {}, [&]() -> absl::StatusOr<ibv_context**> {
        const std::lock_guard lock(Manager::Get().mutex);
        auto all = Manager::Get().devices.OpenAll();
        if (!all.ok()) return all.status();
        std::ranges::copy(RealContexts(), std::back_inserter(*all));
        auto* list = new ibv_context* [all->size() + 1] {};
        std::ranges::copy(*all, list);
        if (num_devices != nullptr)
          *num_devices = static_cast<int>(all->size());
        return list;
      });
}

void rdma_free_devices(ibv_context** list) { delete[] list; }

}  // extern "C"

}  // namespace mrc::cm
