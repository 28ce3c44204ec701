// What connected peers have said of their ports. Port status updates reach one
// engine, and the others read them here. Thread-safe.

#ifndef MRC_ENGINE_PEER_PORTS_H_
#define MRC_ENGINE_PEER_PORTS_H_

#include <atomic>
#include <cstdint>
#include <mutex>

#include "absl/container/flat_hash_map.h"
#include "base/address.h"
#include "base/ids.h"
#include "base/make_room.h"
#include "base/time.h"

namespace mrc {

class PeerPorts {
 public:
  // A report that is not repeated lapses, since its correction may be lost.
  static constexpr Duration kLifetime = 1s;

  struct Report {
    PlaneSet down{};
    Instant expires = kNever;
  };

  // Reports are kept only for a peer that has been added more often than
  // removed.
  void Add(const IpAddress& peer) {
    const std::lock_guard lock(mutex_);
    ++MakeRoom(peers_)[peer].users;
  }
  void Remove(const IpAddress& peer) {
    const std::lock_guard lock(mutex_);
    const auto found = peers_.find(peer);
    if (--found->second.users == 0) peers_.erase(found);
  }

  void Post(const IpAddress& peer, PlaneSet down, Instant now) {
    const std::lock_guard lock(mutex_);
    const auto found = peers_.find(peer);
    if (found == peers_.end()) return;
    Entry& entry = found->second;
    // A reader comes back by itself when the report that it saw expires.
    if (entry.At(now).down != down) {
      version_.fetch_add(1, std::memory_order_release);
    }
    entry.report = down.empty() ? Report{} : Report{down, now + kLifetime};
  }

  Report Find(const IpAddress& peer, Instant now) const {
    const std::lock_guard lock(mutex_);
    const auto found = peers_.find(peer);
    return found != peers_.end() ? found->second.At(now) : Report{};
  }

  // Changes whenever a peer's set of ports does.
  uint64_t version() const { return version_.load(std::memory_order_acquire); }

 private:
  struct Entry {
    Report At(Instant now) const {
      return report.expires > now ? report : Report{};
    }

    Report report;
    int users = 0;
  };

  mutable std::mutex mutex_;
  absl::flat_hash_map<IpAddress, Entry> peers_;
  std::atomic<uint64_t> version_ = 0;
};

}  // namespace mrc

#endif  // MRC_ENGINE_PEER_PORTS_H_
