// Learns from userfaultfd when registered memory is unmapped, so that whatever
// is mapped there next is not taken for the region.

#ifndef MRC_ENGINE_UNMAP_WATCHER_H_
#define MRC_ENGINE_UNMAP_WATCHER_H_

#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>

#include "absl/status/statusor.h"
#include "engine/range_counts.h"
#include "link/descriptor.h"
#include "link/kernel/watch_thread.h"
#include "memory/region.h"

namespace mrc {

class Worker;

// The call that unmaps does not return until the watcher's thread has read its
// event, which it does with every engine stopped. That call may hold malloc's
// locks, so the thread neither allocates nor waits for long on anyone who may.
class UnmapWatcher {
 public:
  // Keeps a region's Unmapped up to date while it lasts. The watcher must
  // outlive it.
  class Watch;

  // A mapping can have only one userfaultfd, so the process has one watcher.
  static absl::StatusOr<std::shared_ptr<UnmapWatcher>> Shared();

  void Enlist(Worker& worker);
  void Dismiss(Worker& worker);

 private:
  struct Watched {
    // The region's own bytes, and the pages that the kernel watches for it.
    uintptr_t first = 0;
    uintptr_t last = 0;
    uintptr_t begin = 0;
    uintptr_t end = 0;
    Unmapped unmapped;
  };
  struct Enlisted {
    Worker* worker;
    bool paused = false;
  };

  UnmapWatcher(Descriptor events, kernel::Sleeper sleeper);
  static void ForgetInChild();
  bool Register(Watched& range);
  void Unregister(const Watched& range);
  void AwaitEarlierEvents() const;
  void ReadEvents();

  Descriptor events_;
  std::mutex counts_mutex_;
  RangeCounts counts_;
  // Nothing is allocated or freed under this one.
  std::mutex lists_mutex_;
  std::list<Watched> watched_;
  std::list<Enlisted> workers_;
  kernel::WatchThread thread_;
};

class UnmapWatcher::Watch {
 public:
  Watch(UnmapWatcher& watcher, const void* start, size_t size);
  Watch(const Watch&) = delete;
  Watch& operator=(const Watch&) = delete;
  ~Watch();

  // Null if the kernel cannot watch this memory.
  const Unmapped* unmapped() const {
    return range_ ? &(*range_)->unmapped : nullptr;
  }

 private:
  UnmapWatcher& watcher_;
  std::optional<std::list<Watched>::iterator> range_;
};

}  // namespace mrc

#endif  // MRC_ENGINE_UNMAP_WATCHER_H_
