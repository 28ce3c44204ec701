// One engine's link to the simulated network.

#ifndef MRC_SIM_SIM_LINK_H_
#define MRC_SIM_SIM_LINK_H_

#include <cstdint>
#include <functional>
#include <list>
#include <utility>
#include <vector>

#include "engine/link.h"
#include "sim/config.h"
#include "sim/network.h"

namespace mrc::sim {

class SimLink : public Link {
 public:
  // `wake` asks for a turn of the engine.
  SimLink(const Config& config, Network& network, int host,
          std::function<void()> wake);

  void Accept(const Arrival& arrival);
  // Reports at least this backlog, as a host that cannot keep up would.
  void set_backlog(float backlog) { least_backlog_ = backlog; }
  // While refusing, the ports have no room and replies are dropped.
  void Refuse(bool refusing);
  // Shows each frame as the engine hands it over, before any time passes.
  void Watch(std::function<void(const wire::TxFrame&)> watcher) {
    watcher_ = std::move(watcher);
  }

  const LinkState& Poll(Instant now) override;
  void Send(std::span<wire::TxFrame> frames, Instant now) override;
  size_t Receive(std::span<wire::RxFrame> frames, Instant now) override;
  void Release() override;
  bool PrepareWait() override { return waiting() == 0; }
  // Time passes only between events.
  void Wait(Duration /*timeout*/) override {}
  void Wake() override { wake_(); }
  void AppendCounters(std::vector<NamedCounter>& out) const override;

 private:
  size_t waiting() const { return end_ - first_; }
  Instant NextRelease() const;

  const Config& config_;
  Network& network_;
  const int host_;
  const std::function<void()> wake_;
  std::function<void(const wire::TxFrame&)> watcher_;

  LinkState state_;
  // Frames wait from first_ to end_. The other entries keep their buffers.
  std::vector<Arrival> ring_;
  size_t first_ = 0;
  size_t end_ = 0;
  size_t lent_ = 0;  // How many of the ring's first frames the engine holds.
  // Of external payloads, in the order sent. kNever until the network sets it.
  std::list<Instant> departures_;
  Instant fault_change_ = kLongAgo;
  uint64_t fault_version_ = 0;
  float least_backlog_ = 0;
  bool refusing_ = false;
  uint64_t ring_drops_ = 0;
  uint64_t refused_ = 0;
};

}  // namespace mrc::sim

#endif  // MRC_SIM_SIM_LINK_H_
