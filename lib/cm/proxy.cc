#include "cm/proxy.h"

#include <fcntl.h>

#include <algorithm>

#include "api/forward.h"
#include "api/verbs_objects.h"
#include "cm/manager.h"

namespace mrc::cm {
namespace {

constexpr int kProxyResolveMs = 2000;

bool HasRealDevices() {
  static const bool any = [] {
    int count = 0;
    ibv_device** list = MRC_REAL(ibv_get_device_list)(&count);
    if (list == nullptr) return false;
    MRC_REAL(ibv_free_device_list)(list);
    return count != 0 && MRC_REAL_CM(rdma_create_id) != nullptr;
  }();
  return any;
}

rdma_event_channel* RealChannel() {
  Manager& manager = Manager::Get();
  if (manager.real_channel != nullptr || !HasRealDevices())
    return manager.real_channel;
  rdma_event_channel* channel = MRC_REAL_CM(rdma_create_event_channel)();
  if (channel == nullptr) return nullptr;
  fcntl(channel->fd, F_SETFL, O_NONBLOCK);
  if (manager.Watch(channel->fd, nullptr).ok())
    return manager.real_channel = channel;
  MRC_REAL_CM(rdma_destroy_event_channel)(channel);
  return nullptr;
}

// Returns an id that is to be destroyed once the event is acknowledged, or
// null.
rdma_cm_id* Relay(const rdma_cm_event& real) {
  const bool request = real.event == RDMA_CM_EVENT_CONNECT_REQUEST;
  Id& source = *static_cast<Id*>((request ? real.listen_id : real.id)->context);
  Id* about = &source;
  if (request) {
    about = Manager::Get().MakeChild(source).value_or(nullptr);
    if (about == nullptr) return real.id;
    about->real = real.id;
    real.id->context = about;
  }
  if (about->is_proxy()) Mirror(*about);
  auto event = std::make_unique<Event>(*about, real.event, real.status);
  event->listen_id = request ? &source : nullptr;
  event->param = real.param;
  // Both kinds of parameter start with these two. A multicast event has the
  // program's own pointer there, and no length.
  if (const rdma_conn_param& param = real.param.conn;
      param.private_data_len != 0) {
    std::memcpy(event->data.data(), param.private_data, param.private_data_len);
    event->param.conn.private_data = event->data.data();
  }
  source.Raise(std::move(event));
  return nullptr;
}

}  // namespace

bool BindProxy(Id& id, SocketAddress address) {
  rdma_event_channel* channel = RealChannel();
  if (channel == nullptr ||
      MRC_REAL_CM(rdma_create_id)(channel, &id.real, &id, id.ps) != 0)
    return false;
  for (Id::Option& option : id.options) {
    MRC_REAL_CM(rdma_set_option)
    (id.real, option.level, option.name, option.value.data(),
     option.value.size());
  }
  if (MRC_REAL_CM(rdma_bind_addr)(id.real, &address.any) == 0) return true;
  DropProxy(id);
  return false;
}

void DropProxy(Id& id) {
  if (id.real != nullptr)
    MRC_REAL_CM(rdma_destroy_id)(std::exchange(id.real, nullptr));
}

absl::Status ResolveProxy(Id& id, SocketAddress destination) {
  return MRC_REAL_CM(rdma_resolve_addr)(id.real, nullptr, &destination.any,
                                        kProxyResolveMs) == 0
             ? absl::OkStatus()
             : SystemError("librdmacm");
}

void ListenProxy(Id& id) {
  if (MRC_REAL_CM(rdma_listen)(id.real, 0) != 0) DropProxy(id);
}

void Mirror(Id& id) {
  rdma_cm_id copy = *id.real;
  copy.channel = id.channel;
  copy.context = id.context;
  copy.event = id.event;
  static_cast<rdma_cm_id&>(id) = copy;
  // rdma_verbs.h checks that the CQs which the id made name it.
  for (ibv_cq* cq : {id.send_cq, id.recv_cq}) {
    if (cq != nullptr && cq->cq_context == id.real)
      cq->cq_context = static_cast<rdma_cm_id*>(&id);
  }
}

void RelayRealEvents() {
  rdma_cm_event* event = nullptr;
  while (MRC_REAL_CM(rdma_get_cm_event)(Manager::Get().real_channel, &event) ==
         0) {
    rdma_cm_id* unwanted = Relay(*event);
    MRC_REAL_CM(rdma_ack_cm_event)(event);
    if (unwanted != nullptr) MRC_REAL_CM(rdma_destroy_id)(unwanted);
  }
}

const std::vector<ibv_context*>& RealContexts() {
  // librdmacm's list is never freed, as that could close them.
  static const auto* const contexts = [] {
    auto* all = new std::vector<ibv_context*>;
    for (ibv_context** at = HasRealDevices()
                                ? MRC_REAL_CM(rdma_get_devices)(nullptr)
                                : nullptr;
         at != nullptr && *at != nullptr; ++at) {
      if (api::IsForeign(*at)) all->push_back(*at);
    }
    return all;
  }();
  return *contexts;
}

bool IsRealCaller(const void* return_address) {
  return api::IsIn("/librdmacm.so", return_address);
}

}  // namespace mrc::cm
