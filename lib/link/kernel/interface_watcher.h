// Follows a device's interfaces: their carrier, their addresses, and their
// being deleted and made again.

#ifndef MRC_LINK_KERNEL_INTERFACE_WATCHER_H_
#define MRC_LINK_KERNEL_INTERFACE_WATCHER_H_

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "base/ids.h"
#include "base/log.h"
#include "link/kernel/announcer.h"
#include "link/kernel/network.h"
#include "os/rtnetlink.h"
#include "os/watch_thread.h"

namespace mrc::kernel {

// Its methods are cheap, and for any thread.
class InterfaceWatcher {
 public:
  // These run on the watcher's thread, and may do so before Start returns.
  struct Callbacks {
    // Before network() gives this one.
    std::function<void(const Network&)> prepare;
    // After carrier() or version() has changed. It should Wake each link.
    std::function<void()> on_change;
  };

  static absl::StatusOr<std::unique_ptr<InterfaceWatcher>> Start(
      Network network, const Logger& logger, Callbacks callbacks);

  PlaneSet carrier() const {
    return PlaneSet(carrier_.load(std::memory_order_relaxed));
  }
  // Changes when network() does.
  uint32_t version() const { return version_.load(std::memory_order_relaxed); }
  // Takes a lock.
  std::shared_ptr<const Network> network() const;

  // Call it when a send fails. The kernel tells of one loss of carrier a second
  // at most, but answers truly when asked.
  void Recheck() {
    if (!recheck_.exchange(true)) thread_->Wake();
  }
  // Call it when what was sent to a plane's address came on another interface.
  void Announce(PlaneId plane) {
    if (to_announce_.fetch_or(1U << plane.index()) == 0) thread_->Wake();
  }

 private:
  InterfaceWatcher(Network network, Logger logger, Callbacks callbacks,
                   Rtnetlink news, Rtnetlink questions);

  Duration Step();
  void AskCarrier();
  void OnNews(const Message& message);
  void SetCarrier(int index, bool up);
  void Reread();

  const Logger logger_;
  const Callbacks callbacks_;
  std::atomic<uint32_t> carrier_ = 0;
  std::atomic<uint32_t> version_ = 1;
  std::atomic<bool> recheck_ = false;
  std::atomic<uint32_t> to_announce_ = 0;
  // Only the thread changes it, and so reads it without the lock.
  mutable std::mutex mutex_;
  std::shared_ptr<const Network> network_;

  // The thread's own.
  Rtnetlink news_;
  Rtnetlink questions_;
  Announcer announcer_;
  // At first, for what changed before the news began.
  bool stale_ = true;
  Instant next_question_ = kLongAgo;
  std::optional<WatchThread> thread_;
};

}  // namespace mrc::kernel

#endif  // MRC_LINK_KERNEL_INTERFACE_WATCHER_H_
