#include "link/dpdk/port_monitor.h"

#include <algorithm>
#include <utility>

#include "link/dpdk/eal.h"
#include "os/thread.h"

namespace mrc::dpdk {
namespace {

constexpr Duration kPeriod = 10ms;
constexpr Duration kIdlePeriod = 100ms;
constexpr Duration kMaxRetryDelay = 100ms;
// A server that refuses a handshake looks the same as one that is slow.
constexpr Duration kMinHandshakeTime = 100ms;
constexpr Duration kMaxHandshakeTime = 2s;
// Many NICs start before their links have trained. DPDK's examples wait as
// long.
constexpr Duration kFirstLinkTime = 9s;
// The ports started together, so one that is this much later may have no cable.
constexpr Duration kNextLinkTime = 2s;

Instant Now() { return std::chrono::steady_clock::now(); }

}  // namespace

PortMonitor::PortMonitor(std::span<const std::unique_ptr<Port>> ports,
                         std::vector<NeighbourSocket> neighbours,
                         InterruptGate* gate, const Logger& logger)
    : ports_(ports),
      neighbours_(std::move(neighbours)),
      gate_(gate),
      logger_(logger),
      diallers_(ports.size()),
      last_missed_(ports.size()) {
  PlaneSet dialling;
  for (const PlaneId plane : PlaneSet::FirstN(static_cast<int>(ports.size()))) {
    if (ports[plane.index()]->dials()) {
      dialling.insert(plane);
    } else {
      started_ |= 1U << plane.index();
    }
  }
  // If the server is there, the device opens with its carrier.
  const Instant deadline = Now() + kMinHandshakeTime;
  Check(Now());
  while (!((started() & dialling) - carrier()).empty() && Now() < deadline) {
    std::this_thread::sleep_for(1ms);
    Check(Now());
  }
  AwaitLinks();
  CountMissed();
  thread_ = StartThread([this] { Run(); });
}

void PortMonitor::AwaitLinks() {
  PlaneSet nics;
  for (const PlaneId plane : started()) {
    if (!ports_[plane.index()]->is_memif()) nics.insert(plane);
  }
  Instant deadline = Now() + kFirstLinkTime;
  for (int seen = 0; !(nics - carrier()).empty();) {
    const int up = (nics & carrier()).size();
    if (up > seen) deadline = Now() + kNextLinkTime;
    seen = std::max(seen, up);
    if (Now() >= deadline) break;
    std::this_thread::sleep_for(kPeriod);
    Check(Now());
  }
  for (const PlaneId plane : nics - carrier()) {
    logger_.Log(LogLevel::kWarn, "DPDK port ", ports_[plane.index()]->name(),
                " has no link yet; check its cable and the switch's port");
  }
}

PortMonitor::~PortMonitor() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stop_requested_.notify_one();
  thread_.join();
}

void PortMonitor::Run() {
  std::unique_lock lock(mutex_);
  Duration period = kPeriod;
  Instant last_busy = Now();
  while (!stop_requested_.wait_for(lock, period, [&] { return stopping_; })) {
    const Instant now = Now();
    Check(now);
    CountMissed();
    for (const NeighbourSocket& socket : neighbours_) {
      answered_ += socket.Serve();
    }
    if (traffic_.exchange(false) ||
        std::cmp_less(carrier().size(), ports_.size())) {
      last_busy = now;
    }
    period = now - last_busy < kIdlePeriod ? kPeriod : kIdlePeriod;
  }
}

void PortMonitor::Check(Instant now) {
  for (const PlaneId plane :
       PlaneSet::FirstN(static_cast<int>(ports_.size()))) {
    const Port& port = *ports_[plane.index()];
    const bool up = port.ReadCarrier();
    if (up != carrier().contains(plane)) {
      carrier_ ^= 1U << plane.index();
      diallers_[plane.index()] = {};
      logger_.Log(LogLevel::kInfo, "DPDK port ", port.name(), " is ",
                  up ? "up" : "down");
    }
    if (!up && port.dials() && now >= diallers_[plane.index()].next_attempt) {
      Dial(plane, now);
    }
  }
}

// A port's count may date from before the device, and the program may reset it.
void PortMonitor::CountMissed() {
  for (size_t i = 0; i < ports_.size(); ++i) {
    const std::optional<uint64_t> count = ports_[i]->ReadMissed();
    if (!count) continue;
    const uint64_t last =
        std::exchange(last_missed_[i], count).value_or(*count);
    missed_ += *count >= last ? *count - last : *count;
  }
}

// The driver dials only when the port starts.
void PortMonitor::Dial(PlaneId plane, Instant now) {
  Port& port = *ports_[plane.index()];
  Dialler& dialler = diallers_[plane.index()];
  if (started().contains(plane)) {
    const InterruptGate::Alone alone(gate_);
    started_ &= ~(1U << plane.index());
    port.Stop();
  }
  // Without the gate: the server may need this process's interrupt thread.
  if (port.Start().ok()) {
    started_ |= 1U << plane.index();
    dialler.handshake_time = std::clamp(2 * dialler.handshake_time,
                                        kMinHandshakeTime, kMaxHandshakeTime);
    dialler.next_attempt = now + dialler.handshake_time;
  } else {
    dialler.retry_delay =
        std::clamp(2 * dialler.retry_delay, kPeriod, kMaxRetryDelay);
    dialler.next_attempt = now + dialler.retry_delay;
  }
}

}  // namespace mrc::dpdk
