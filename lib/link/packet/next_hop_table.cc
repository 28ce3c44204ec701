#include "link/packet/next_hop_table.h"

#include <algorithm>
#include <thread>

#include "base/make_room.h"
#include "os/steady_clock.h"

namespace mrc::packet {
namespace {

// Any stranger can make us look it up, by sending to QP 2.
constexpr size_t kMaxPeers = 1 << 16;
constexpr Duration kUsualAnswerTime = 100ms;
constexpr Duration kLongestPreparation = 10ms;
constexpr Duration kSweepInterval = 1s;
// A routing daemon can change routes thousands of times a second.
constexpr Duration kReroutingInterval = 100ms;

}  // namespace

absl::StatusOr<std::unique_ptr<NextHopTable>> NextHopTable::Start(
    std::vector<Port> ports, const Logger& logger,
    std::function<void()> on_change) {
  auto watch = kernel::NetworkWatch::Open(
      RTMGRP_NEIGH | RTMGRP_LINK | RTMGRP_IPV4_ROUTE | RTMGRP_IPV6_ROUTE);
  if (!watch.ok()) return watch.status();
  std::unique_ptr<NextHopTable> table(
      new NextHopTable(std::move(ports), logger, std::move(on_change),
                       std::move(watch->news), std::move(watch->questions)));
  table->thread_.emplace("mrc-next-hops", std::move(watch->sleeper),
                         [self = table.get()] { return self->Step(); });
  return table;
}

NextHopTable::NextHopTable(std::vector<Port> ports, Logger logger,
                           std::function<void()> on_change,
                           kernel::Rtnetlink news, kernel::Rtnetlink questions)
    : logger_(std::move(logger)),
      on_change_(std::move(on_change)),
      ports_(std::move(ports)),
      news_(std::move(news)),
      questions_(std::move(questions)) {}

NextHops NextHopTable::Lookup(const IpAddress& address) {
  const Instant now = SteadyClock().Now();
  NextHops hops;
  std::unique_lock lock(mutex_);
  const bool is_new = !peers_.contains(address);
  if (is_new && peers_.size() == kMaxPeers) {
    if (!std::exchange(warned_of_peers_, true)) {
      lock.unlock();
      logger_.Log(LogLevel::kWarn, "dropping frames to ", address.ToString(),
                  " and others: there are already ", kMaxPeers, " peers");
    }
    return hops;
  }
  Peer& peer = MakeRoom(peers_)[address];
  peer.last_lookup = now;
  if (is_new) {
    peer.first_lookup = now;
    unrouted_.push_back(address);
  }
  hops.expected_by = peer.first_lookup + kUsualAnswerTime;
  for (size_t i = 0; i < ports_.size(); ++i) {
    if (const auto* mac = std::get_if<MacAddress>(&ports_[i].configured)) {
      hops.macs[i] = *mac;
    } else if (!peer.vias.empty()) {
      const auto via = neighbours_.find(Key(ports_[i].interface, peer.vias[i]));
      if (via != neighbours_.end()) hops.macs[i] = via->second.mac;
      if (peer.vias[i] == address)
        hops.on_link.insert(PlaneId(static_cast<int>(i)));
    }
  }
  lock.unlock();
  if (is_new) thread_->Wake();
  return hops;
}

void NextHopTable::Prepare(const IpAddress& peer) {
  const auto known = [](const auto& mac) { return mac.has_value(); };
  for (;;) {
    const NextHops hops = Lookup(peer);
    const Instant limit =
        hops.expected_by - kUsualAnswerTime + kLongestPreparation;
    if (std::ranges::any_of(hops.macs, known) || SteadyClock().Now() >= limit)
      return;
    std::this_thread::sleep_for(100us);
  }
}

void NextHopTable::SetInterfaces(std::vector<int> interfaces) {
  {
    const std::lock_guard lock(mutex_);
    new_interfaces_ = std::move(interfaces);
  }
  thread_->Wake();
}

void NextHopTable::AdoptInterfaces() {
  const std::lock_guard lock(mutex_);
  for (size_t i = 0; i < new_interfaces_.size(); ++i) {
    if (ports_[i].interface == new_interfaces_[i]) continue;
    ports_[i].interface = new_interfaces_[i];
    routes_stale_ = changed_ = true;
    next_rerouting_ = kLongAgo;
  }
  new_interfaces_.clear();
}

Duration NextHopTable::Step() {
  AdoptInterfaces();
  ReadNews();
  const Instant now = SteadyClock().Now();
  const bool reroute = routes_stale_ && now >= next_rerouting_;
  std::vector<IpAddress> to_route;
  {
    const std::lock_guard lock(mutex_);
    to_route.swap(unrouted_);
    if (reroute) {
      to_route.clear();
      for (const auto& [address, peer] : peers_) to_route.push_back(address);
    }
  }
  for (const IpAddress& peer : to_route) Route(peer, now);
  if (reroute) {
    routes_stale_ = false;
    next_rerouting_ = now + kReroutingInterval;
  }
  // A new route or link may let a neighbour answer.
  if (reroute || now >= next_sweep_) Sweep(now);

  if (std::exchange(changed_, false)) {
    version_.fetch_add(1, std::memory_order_release);
    on_change_();
  }
  return std::min(next_sweep_, routes_stale_ ? next_rerouting_ : kNever) - now;
}

void NextHopTable::ReadNews() {
  const bool complete = news_.ReadNews([&](const kernel::Message& message) {
    if (const auto entry = kernel::ReadNeighbour(message)) {
      Learn(*entry);
    } else if (RTM_FAM(message.type()) != RTM_FAM(RTM_NEWNEIGH)) {
      routes_stale_ = true;
    }
  });
  if (complete) return;
  routes_stale_ = true;
  for (auto& [key, neighbour] : neighbours_) neighbour.needs_soliciting = true;
}

void NextHopTable::Route(const IpAddress& peer, Instant now) {
  std::vector<IpAddress> vias(ports_.size());
  for (size_t i = 0; i < ports_.size(); ++i) {
    if (std::holds_alternative<MacAddress>(ports_[i].configured) ||
        ports_[i].interface == 0) {
      continue;
    }
    vias[i] = FindVia(ports_[i], peer);
    const Key key(ports_[i].interface, vias[i]);
    if (neighbours_.contains(key)) continue;
    {
      const std::lock_guard lock(mutex_);
      MakeRoom(neighbours_)[key] = {{}, true, now, now + kSweepInterval};
    }
    Refresh(key);
  }
  const std::lock_guard lock(mutex_);
  const auto found = peers_.find(peer);
  if (found == peers_.end() || found->second.vias == vias) return;
  found->second.vias = std::move(vias);
  changed_ = true;
}

IpAddress NextHopTable::FindVia(const Port& port, const IpAddress& peer) {
  if (const auto* address = std::get_if<IpAddress>(&port.configured)) {
    return *address;
  }
  // A default route does not show that its gateway knows the locator.
  if (port.usids &&
      kernel::HasOwnRoute(questions_, port.interface, *port.usids)) {
    const auto gateway =
        kernel::FindGateway(questions_, port.interface, *port.usids);
    if (gateway) return *gateway;
  }
  return kernel::FindGateway(questions_, port.interface, peer).value_or(peer);
}

void NextHopTable::Refresh(const Key& key) {
  const kernel::NeighbourEntry entry =
      kernel::FindNeighbour(questions_, key.first, key.second);
  Learn(entry);
  if (!entry.fresh) kernel::Solicit(key.first, key.second);
}

void NextHopTable::Learn(const kernel::NeighbourEntry& entry) {
  const auto found = neighbours_.find(Key(entry.interface, entry.address));
  if (found == neighbours_.end()) return;
  Neighbour& neighbour = found->second;
  neighbour.needs_soliciting = !entry.fresh;
  if (!entry.mac || entry.mac == neighbour.mac) return;
  const std::lock_guard lock(mutex_);
  neighbour.mac = entry.mac;
  changed_ = true;
}

// The kernel checks only the neighbours that its own traffic uses.
void NextHopTable::Sweep(Instant now) {
  next_sweep_ = now + kSweepInterval;
  {
    const std::lock_guard lock(mutex_);
    absl::erase_if(peers_, [&](const auto& one) {
      return now - one.second.last_lookup > kLifetime;
    });
    for (const auto& [address, peer] : peers_) {
      for (size_t i = 0; i < peer.vias.size(); ++i) {
        const auto used =
            neighbours_.find(Key(ports_[i].interface, peer.vias[i]));
        if (used != neighbours_.end()) used->second.last_needed = now;
      }
    }
    absl::erase_if(neighbours_, [&](const auto& one) {
      return now - one.second.last_needed > kLifetime;
    });
  }
  for (auto& [key, neighbour] : neighbours_) {
    if (neighbour.last_needed != now) continue;
    if (neighbour.needs_soliciting) Refresh(key);
    if (!neighbour.mac && now >= neighbour.warning_due) {
      neighbour.warning_due = kNever;
      WarnOfSilence(key);
    }
  }
}

void NextHopTable::WarnOfSilence(const Key& key) const {
  const Port& port = *std::ranges::find(ports_, key.first, &Port::interface);
  logger_.Log(LogLevel::kWarn, "next hop ", key.second.ToString(),
              " does not answer on ", port.name,
              ", so its frames are dropped; add a route through ", port.name,
              ", or set next_hops in [device.packet]");
}

}  // namespace mrc::packet
