// A process's channels and ids, and the thread that serves their sockets.

#ifndef MRC_CM_MANAGER_H_
#define MRC_CM_MANAGER_H_

#include <map>
#include <memory>
#include <mutex>

#include "cm/devices.h"
#include "cm/objects.h"
#include "os/descriptor.h"

namespace mrc::cm {

// Hold `mutex` for all but Get, Fetch and Destroy.
class Manager {
 public:
  // Never destroyed, as its thread never ends.
  static Manager& Get();

  absl::StatusOr<std::shared_ptr<Channel>> MakeChannel();
  // Without a channel it is synchronous.
  absl::StatusOr<Id*> MakeId(std::shared_ptr<Channel> channel,
                             rdma_port_space space);
  // For a connection that has come to `listener`.
  absl::StatusOr<Id*> MakeChild(Id& listener);
  absl::Status Migrate(Id& id, std::shared_ptr<Channel> channel);
  // At once. The program must hold none of its events.
  void Drop(Id& id);
  // Waits until the program has acknowledged its events.
  void Destroy(Id& id);
  void Forget(rdma_event_channel* channel);

  // Each gives null for an object of librdmacm's.
  std::shared_ptr<Channel> Find(rdma_event_channel* channel) const;
  Id* Find(rdma_cm_id* id) const;

  // Waits, unless the channel's descriptor is non-blocking.
  absl::StatusOr<rdma_cm_event*> Fetch(Channel& channel);
  // False if it is librdmacm's.
  bool Acknowledge(rdma_cm_event* event);

  // Has the thread serve `id` whenever `fd` is ready. Null is for librdmacm's
  // channel.
  absl::Status Watch(int fd, Id* id);

  // librdmacm calls its own functions, which are then ours.
  std::recursive_mutex mutex;
  Devices devices;
  rdma_event_channel* real_channel = nullptr;

 private:
  void Silence(Id& id);
  void Serve();
  void AfterFork();

  std::map<rdma_event_channel*, std::shared_ptr<Channel>> channels_;
  // The latest that was destroyed by one thread while another fetched its
  // events. That one may be between two calls, as in Debian 12's rping,
  // and must then wait like one that is within a call.
  std::shared_ptr<Channel> deserted_;
  std::map<rdma_cm_id*, std::unique_ptr<Id>> ids_;
  std::map<rdma_cm_event*, std::unique_ptr<Event>> fetched_;
  Descriptor epoll_;
};

}  // namespace mrc::cm

#endif  // MRC_CM_MANAGER_H_
