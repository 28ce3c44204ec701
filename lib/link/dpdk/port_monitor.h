// Watches the ports' carrier, and redials memif servers.

#ifndef MRC_LINK_DPDK_PORT_MONITOR_H_
#define MRC_LINK_DPDK_PORT_MONITOR_H_

#include <atomic>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "base/ids.h"
#include "base/log.h"
#include "base/time.h"
#include "link/dpdk/port.h"

namespace mrc::dpdk {

// Drivers may take milliseconds over either job, so both have a thread.
class PortMonitor {
 public:
  // Every port that does not dial must have been started. The arguments must
  // outlive the monitor.
  PortMonitor(std::span<const std::unique_ptr<Port>> ports, InterruptGate* gate,
              const Logger& logger);
  ~PortMonitor();

  // The ports that take bursts. True for as long as the caller holds the gate.
  PlaneSet started() const {
    return PlaneSet(started_.load(std::memory_order_acquire));
  }
  PlaneSet carrier() const {
    return PlaneSet(carrier_.load(std::memory_order_relaxed));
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

  void Run();
  void Check(Instant now);
  void Dial(PlaneId plane, Instant now);

  std::span<const std::unique_ptr<Port>> ports_;
  InterruptGate* gate_;
  const Logger& logger_;
  std::vector<Dialler> diallers_;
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
