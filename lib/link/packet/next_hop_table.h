// The MAC address that leads to each peer on each plane, kept in step with the
// kernel's routes and neighbours by a thread of its own.

#ifndef MRC_LINK_PACKET_NEXT_HOP_TABLE_H_
#define MRC_LINK_PACKET_NEXT_HOP_TABLE_H_

#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/log.h"
#include "config/device_config.h"
#include "link/kernel/neighbours.h"
#include "os/watch_thread.h"

namespace mrc::packet {

struct NextHops {
  std::array<std::optional<MacAddress>, kMaxPlanes> macs{};
  PlaneSet on_link{};  // Where the next hop is the peer itself.
  // Until then, a missing one is worth waiting for.
  Instant expected_by = kLongAgo;
};

class NextHopTable {
 public:
  // A peer is forgotten if nobody looks it up for this long.
  static constexpr Duration kLifetime = 60s;

  struct Port {
    std::string name;
    int interface = 0;
    PacketConfig::NextHop configured;
    // Under SRv6, an outer destination of this plane.
    std::optional<IpAddress> usids;
  };

  // `on_change` runs on the table's thread, after version() has changed.
  static absl::StatusOr<std::unique_ptr<NextHopTable>> Start(
      std::vector<Port> ports, const Logger& logger,
      std::function<void()> on_change);

  // What is known now. It starts to find the rest, and waits for nothing.
  NextHops Lookup(const IpAddress& peer);
  // The same, but it waits a moment for a new peer's first next hop. A program
  // that goes on to spin could keep the table's thread from its CPU.
  void Prepare(const IpAddress& peer);
  // The index of each plane's interface, or 0 while it does not exist.
  void SetInterfaces(std::vector<int> interfaces);
  uint64_t version() const { return version_.load(std::memory_order_acquire); }

 private:
  // An interface's index, and an address on its link.
  using Key = std::pair<int, IpAddress>;

  struct Peer {
    std::vector<IpAddress> vias;  // For each plane, once it has been routed.
    Instant first_lookup;
    Instant last_lookup;
  };

  struct Neighbour {
    // The last that was known, since the kernel forgets it when a link flaps.
    std::optional<MacAddress> mac;
    bool needs_soliciting = true;
    Instant last_needed;
    // When to say that it has never answered.
    Instant warning_due;
  };

  NextHopTable(std::vector<Port> ports, Logger logger,
               std::function<void()> on_change, kernel::Rtnetlink news,
               kernel::Rtnetlink questions);

  Duration Step();
  void ReadNews();
  void AdoptInterfaces();
  void Route(const IpAddress& peer, Instant now);
  IpAddress FindVia(const Port& port, const IpAddress& peer);
  void Refresh(const Key& key);
  void Learn(const kernel::NeighbourEntry& entry);
  void Sweep(Instant now);
  void WarnOfSilence(const Key& key) const;

  const Logger logger_;
  const std::function<void()> on_change_;

  // Never held over a system call. Only the thread changes `ports_` and
  // `neighbours_`, so it reads them without the lock.
  std::mutex mutex_;
  std::vector<Port> ports_;
  std::vector<int> new_interfaces_;
  absl::flat_hash_map<IpAddress, Peer> peers_;
  bool warned_of_peers_ = false;
  std::vector<IpAddress> unrouted_;
  absl::flat_hash_map<Key, Neighbour> neighbours_;
  std::atomic<uint64_t> version_ = 0;

  // The thread's own.
  kernel::Rtnetlink news_;
  kernel::Rtnetlink questions_;
  bool changed_ = false;
  bool routes_stale_ = false;
  Instant next_rerouting_ = kLongAgo;
  Instant next_sweep_ = kLongAgo;
  std::optional<kernel::WatchThread> thread_;
};

}  // namespace mrc::packet

#endif  // MRC_LINK_PACKET_NEXT_HOP_TABLE_H_
