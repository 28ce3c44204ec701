// The ports' slow work: carrier, drop counts, neighbours on shared interfaces,
// and redialling memif servers.

#ifndef MRC_LINK_DPDK_PORT_MONITOR_H_
#define MRC_LINK_DPDK_PORT_MONITOR_H_

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "base/ids.h"
#include "base/log.h"
#include "base/time.h"
#include "link/dpdk/neighbour_socket.h"
#include "link/dpdk/port.h"

namespace mrc::dpdk {

// Drivers may take milliseconds over these, so they have a thread.
class PortMonitor {
 public:
  // Every port that does not dial must have been started. The arguments must
  // outlive the monitor. It waits a while for the links to come up.
  PortMonitor(std::span<const std::unique_ptr<Port>> ports,
              std::vector<NeighbourSocket> neighbours, InterruptGate* gate,
              const Logger& logger);
  ~PortMonitor();

  // The ports that take bursts. True for as long as the caller holds the gate.
  PlaneSet started() const {
    return PlaneSet(started_.load(std::memory_order_acquire));
  }
  PlaneSet carrier() const {
    return PlaneSet(carrier_.load(std::memory_order_relaxed));
  }
  // Over all ports: frames that found a ring full, and requests that the
  // sockets have answered.
  uint64_t missed() const { return missed_.load(std::memory_order_relaxed); }
  uint64_t answered() const {
    return answered_.load(std::memory_order_relaxed);
  }
  // Without traffic, ports that are all up are checked less often.
  void NoteTraffic() const {
    if (!traffic_.load(std::memory_order_relaxed)) traffic_ = true;
  }

 private:
  struct Dialler {
    Instant next_attempt = kLongAgo;
    Duration retry_delay{};
    Duration handshake_time{};
  };

  void AwaitLinks();
  void Run();
  void Check(Instant now);
  void CountMissed();
  void Dial(PlaneId plane, Instant now);

  std::span<const std::unique_ptr<Port>> ports_;
  std::vector<NeighbourSocket> neighbours_;
  InterruptGate* gate_;
  const Logger& logger_;
  std::vector<Dialler> diallers_;
  std::vector<std::optional<uint64_t>> last_missed_;
  std::atomic<uint64_t> missed_ = 0;
  std::atomic<uint64_t> answered_ = 0;
  std::atomic<uint32_t> started_ = 0;
  std::atomic<uint32_t> carrier_ = 0;
  mutable std::atomic<bool> traffic_ = false;

  std::mutex mutex_;
  std::condition_variable stop_requested_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace mrc::dpdk

#endif  // MRC_LINK_DPDK_PORT_MONITOR_H_
