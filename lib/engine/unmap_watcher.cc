#include "engine/unmap_watcher.h"

#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cerrno>
#include <thread>
#include <utility>

#include "base/error.h"
#include "engine/worker.h"

namespace mrc {
namespace {

// UFFD_FEATURE_WP_ASYNC, of Linux 6.7, with which files can be watched too.
constexpr uint64_t kAnyMapping = 1 << 15;
// An engine that keeps its lock so long is itself waiting for the unmapping.
constexpr Duration kLongestTurn = 250ms;
// Watching part of a mapping splits it, and a process may have only 65,530.
// Past this many boundaries, ranges are widened so that they run together.
constexpr size_t kMostExactBoundaries = 4096;
constexpr uintptr_t kWideGrain = 2 << 20;

struct SharedWatcher {
  std::mutex mutex;
  std::weak_ptr<UnmapWatcher> watcher;
};
// Never destroyed: a program may exit while its other threads use a device.
SharedWatcher& TheWatcher() {
  static auto* const shared = new SharedWatcher;
  return *shared;
}

absl::StatusOr<Descriptor> OpenEvents() {
  constexpr int kFlags = O_CLOEXEC | O_NONBLOCK;
  // The flag, of Linux 5.11, is what lets any user have one.
  auto fd = syscall(SYS_userfaultfd, kFlags | UFFD_USER_MODE_ONLY);
  if (fd < 0 && errno == EINVAL) fd = syscall(SYS_userfaultfd, kFlags);
  Descriptor events(static_cast<int>(fd));
  if (!events.valid()) return SystemError("userfaultfd");
  for (const uint64_t more : {kAnyMapping, uint64_t{0}}) {
    uffdio_api api{UFFD_API,
                   UFFD_FEATURE_EVENT_UNMAP | UFFD_FEATURE_EVENT_REMAP | more,
                   0};
    if (ioctl(events.get(), UFFDIO_API, &api) == 0) return events;
  }
  return SystemError("userfaultfd's events");
}

}  // namespace

absl::StatusOr<std::shared_ptr<UnmapWatcher>> UnmapWatcher::Shared() {
  [[maybe_unused]] static const int hooked =
      pthread_atfork([] { TheWatcher().mutex.lock(); },
                     [] { TheWatcher().mutex.unlock(); }, ForgetInChild);
  const std::lock_guard lock(TheWatcher().mutex);
  std::shared_ptr<UnmapWatcher> watcher = TheWatcher().watcher.lock();
  if (watcher != nullptr) return watcher;
  absl::StatusOr<Descriptor> events = OpenEvents();
  if (!events.ok()) return events.status();
  absl::StatusOr<kernel::Sleeper> sleeper = kernel::Sleeper::Create();
  if (!sleeper.ok()) return sleeper.status();
  sleeper->Watch(events->get(), kernel::Sleeper::Errors::kKeep);
  watcher.reset(new UnmapWatcher(*std::move(events), *std::move(sleeper)));
  TheWatcher().watcher = watcher;
  return watcher;
}

// If the child kept the descriptor open after the parent had closed it, the
// parent could wait for ever for an event to be read.
void UnmapWatcher::ForgetInChild() {
  SharedWatcher& shared = TheWatcher();
  if (const auto parents = std::exchange(shared.watcher, {}).lock()) {
    parents->events_ = Descriptor();
  }
  shared.mutex.unlock();
}

UnmapWatcher::UnmapWatcher(Descriptor events, kernel::Sleeper sleeper)
    : events_(std::move(events)),
      thread_("mrc-unmaps", std::move(sleeper), [this] {
        ReadEvents();
        return kernel::WatchThread::kNoTimer;
      }) {}

void UnmapWatcher::Enlist(Worker& worker) {
  std::list<Enlisted> node = {{&worker}};
  const std::lock_guard lock(lists_mutex_);
  workers_.splice(workers_.end(), node);
}

void UnmapWatcher::Dismiss(Worker& worker) {
  std::list<Enlisted> node;
  const std::lock_guard lock(lists_mutex_);
  node.splice(node.end(), workers_,
              std::ranges::find(workers_, &worker, &Enlisted::worker));
}

// Nothing is ever write-protected, so the only effect of that mode is the
// events.
bool UnmapWatcher::Register(Watched& range) {
  const std::lock_guard lock(counts_mutex_);
  const auto page = static_cast<uintptr_t>(getpagesize());
  for (const uintptr_t grain : {kWideGrain, page}) {
    if (grain != page && counts_.boundaries() < kMostExactBoundaries) continue;
    const uintptr_t begin = range.first / grain * grain;
    const uintptr_t end = (range.last + grain - 1) / grain * grain;
    uffdio_register request{{begin, end - begin}, UFFDIO_REGISTER_MODE_WP, 0};
    if (ioctl(events_.get(), UFFDIO_REGISTER, &request) != 0) continue;
    counts_.Add(begin, end);
    range.begin = begin;
    range.end = end;
    return true;
  }
  return false;
}

void UnmapWatcher::Unregister(const Watched& range) {
  const std::lock_guard lock(counts_mutex_);
  counts_.Remove(range.begin, range.end, [&](uintptr_t begin, uintptr_t end) {
    // What is there now may be another userfaultfd's.
    if (range.unmapped.Overlaps(begin, end - begin)) return;
    uffdio_range request{begin, end - begin};
    ioctl(events_.get(), UFFDIO_UNREGISTER, &request);
  });
}

// The memory may stand where another thread has just unmapped a region. That
// event is not about it. Until it is read, the kernel answers with EAGAIN.
void UnmapWatcher::AwaitEarlierEvents() const {
  uffdio_writeprotect nothing{};
  while (ioctl(events_.get(), UFFDIO_WRITEPROTECT, &nothing) != 0 &&
         errno == EAGAIN) {
    std::this_thread::yield();
  }
}

void UnmapWatcher::ReadEvents() {
  pollfd ready{events_.get(), POLLIN, 0};
  if (poll(&ready, 1, 0) <= 0) return;
  const std::lock_guard lock(lists_mutex_);
  for (Enlisted& one : workers_) one.paused = one.worker->Pause(kLongestTurn);
  for (uffd_msg event{}; read(events_.get(), &event, sizeof event) > 0;) {
    const bool moved = event.event == UFFD_EVENT_REMAP;
    const uintptr_t first =
        moved ? event.arg.remap.from : event.arg.remove.start;
    const uintptr_t last =
        moved ? first + event.arg.remap.len : event.arg.remove.end;
    for (Watched& range : watched_) {
      const uintptr_t begin = std::max(range.first, first);
      const uintptr_t end = std::min(range.last, last);
      if (begin < end) range.unmapped.Add(begin, end);
    }
  }
  for (const Enlisted& one : workers_) {
    if (one.paused) one.worker->Resume();
  }
}

UnmapWatcher::Watch::Watch(UnmapWatcher& watcher, const void* start,
                           size_t size)
    : watcher_(watcher) {
  std::list<Watched> node(1);
  Watched& range = node.front();
  range.first = reinterpret_cast<uintptr_t>(start);
  range.last = range.first + size;
  if (size == 0 || !watcher.Register(range)) return;
  watcher.AwaitEarlierEvents();
  range_ = node.begin();
  const std::lock_guard lock(watcher.lists_mutex_);
  watcher.watched_.splice(watcher.watched_.end(), node);
}

UnmapWatcher::Watch::~Watch() {
  if (!range_) return;
  std::list<Watched> node;
  {
    const std::lock_guard lock(watcher_.lists_mutex_);
    node.splice(node.end(), watcher_.watched_, *range_);
  }
  watcher_.Unregister(node.front());
}

}  // namespace mrc
