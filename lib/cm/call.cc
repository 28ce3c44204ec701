#include "cm/call.h"

#include "cm/manager.h"
#include "cm/proxy.h"

namespace mrc::cm {
namespace {

absl::Status AwaitEvent(Id& id) {
  Manager& manager = Manager::Get();
  std::unique_lock lock(manager.mutex);
  manager.Acknowledge(std::exchange(id.event, nullptr));
  // Nothing more will come to one that has ended.
  if (id.state >= Id::State::kDisconnected && id.pending.empty())
    return absl::OkStatus();
  lock.unlock();
  const absl::StatusOr<rdma_cm_event*> event = manager.Fetch(*id.events);
  if (!event.ok()) return event.status();
  lock.lock();
  id.event = *event;
  const int status = id.event->status;
  if (status == 0) return absl::OkStatus();
  const int code = status < 0 ? -status : ECONNREFUSED;
  return Error(code, rdma_event_str(id.event->event), ": ",
               std::strerror(code));
}

}  // namespace

Id* Ours(rdma_cm_id* id) {
  const std::lock_guard lock(Manager::Get().mutex);
  return Manager::Get().Find(id);
}

int Call(const char* function, rdma_cm_id* id, Waits waits,
         absl::FunctionRef<int(rdma_cm_id*)> real,
         absl::FunctionRef<absl::Status(Id&)> own) {
  Id* const ours = Ours(id);
  if (ours == nullptr && id != nullptr) return real(id);
  return api::MinusOneOnFailure(function, {{"id", ours}}, [&] {
    std::unique_lock lock(Manager::Get().mutex);
    absl::Status status;
    if (ours->is_proxy()) {
      // Programs clear this when they destroy the QP themselves.
      ours->real->qp = ours->qp;
      if (real(ours->real) != 0) status = SystemError("librdmacm");
      Mirror(*ours);
    } else {
      status = own(*ours);
    }
    if (!status.ok() || waits == Waits::kNo || !ours->synchronous)
      return status;
    lock.unlock();
    return AwaitEvent(*ours);
  });
}

}  // namespace mrc::cm
