#include "link/kernel/interface_watcher.h"

#include <cerrno>
#include <utility>

#include "base/error.h"
#include "os/steady_clock.h"

namespace mrc::kernel {
namespace {

// Sends also fail for a full queue, and each question takes a global lock.
constexpr Duration kQuestionInterval = 20ms;

}  // namespace

absl::StatusOr<std::unique_ptr<InterfaceWatcher>> InterfaceWatcher::Start(
    Network network, const Logger& logger, Callbacks callbacks) {
  absl::StatusOr<NetworkWatch> watch =
      NetworkWatch::Open(RTMGRP_LINK | RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR);
  if (!watch.ok()) return watch.status();
  std::unique_ptr<InterfaceWatcher> watcher(new InterfaceWatcher(
      std::move(network), logger, std::move(callbacks), std::move(watch->news),
      std::move(watch->questions)));
  watcher->thread_.emplace("mrc-interfaces", std::move(watch->sleeper),
                           [self = watcher.get()] { return self->Step(); });
  return watcher;
}

InterfaceWatcher::InterfaceWatcher(Network network, Logger logger,
                                   Callbacks callbacks, Rtnetlink news,
                                   Rtnetlink questions)
    : logger_(std::move(logger)),
      callbacks_(std::move(callbacks)),
      network_(std::make_shared<const Network>(std::move(network))),
      news_(std::move(news)),
      questions_(std::move(questions)) {
  for (size_t i = 0; i < network_->planes.size(); ++i) {
    if (network_->planes[i].carrier) carrier_ |= 1U << i;
  }
}

std::shared_ptr<const Network> InterfaceWatcher::network() const {
  const std::lock_guard lock(mutex_);
  return network_;
}

Duration InterfaceWatcher::Step() {
  if (!news_.ReadNews([this](const Message& message) { OnNews(message); })) {
    stale_ = true;
  }
  if (!stale_ && !recheck_ && to_announce_ == 0) return WatchThread::kNoTimer;
  const Instant now = SteadyClock().Now();
  if (now < next_question_) return next_question_ - now;
  if (recheck_.exchange(false)) AskCarrier();
  if (stale_) Reread();
  for (const PlaneId plane : PlaneSet(to_announce_.exchange(0))) {
    const Interface& interface = network_->planes[plane.index()];
    announcer_.Announce(interface, interface);
  }
  next_question_ = SteadyClock().Now() + kQuestionInterval;
  return stale_ ? kQuestionInterval : WatchThread::kNoTimer;
}

void InterfaceWatcher::AskCarrier() {
  for (const Interface& interface : network_->planes) {
    if (!interface.exists()) continue;
    ifinfomsg link{};
    link.ifi_index = interface.index;
    const absl::Status status = questions_.Ask(
        Request(RTM_GETLINK, 0, link)
            .Add(IFLA_EXT_MASK, RTEXT_FILTER_SKIP_STATS),
        [&](const Message& message) {
          SetCarrier(interface.index,
                     HasCarrier(message.header<ifinfomsg>().ifi_flags));
        });
    if (ErrnoOf(status) == ENODEV) SetCarrier(interface.index, false);
  }
}

void InterfaceWatcher::OnNews(const Message& message) {
  if (RTM_FAM(message.type()) != RTM_FAM(RTM_NEWLINK)) {
    stale_ = true;
    return;
  }
  const auto& link = message.header<ifinfomsg>();
  // A bridge tells of its ports in the same group, under its own family.
  if (link.ifi_family != AF_UNSPEC) return;
  stale_ |= link.ifi_index == kLoopbackIndex;
  for (const Interface& plane : network_->planes) {
    stale_ |= plane.index == link.ifi_index ||
              plane.name == message.Text(IFLA_IFNAME);
  }
  SetCarrier(link.ifi_index,
             message.type() == RTM_NEWLINK && HasCarrier(link.ifi_flags));
}

void InterfaceWatcher::SetCarrier(int index, bool up) {
  PlaneSet planes = carrier();
  const Interface* changed = nullptr;
  for (const PlaneId plane :
       PlaneSet::FirstN(static_cast<int>(network_->planes.size()))) {
    const Interface& interface = network_->planes[plane.index()];
    if (interface.index != index || planes.contains(plane) == up) continue;
    up ? planes.insert(plane) : planes.erase(plane);
    changed = &interface;
  }
  if (changed == nullptr) return;
  stale_ |= changed->carrier != up;
  carrier_ = planes.bits();
  callbacks_.on_change();
  logger_.Log(LogLevel::kInfo, "interface ", changed->name, " is ",
              up ? "up" : "down");
}

void InterfaceWatcher::Reread() {
  absl::StatusOr<Network> next = network_->ReadAgain(questions_);
  if (!next.ok()) return;
  if (*next != *network_) {
    callbacks_.prepare(*next);
    announcer_.OnChange(network_->planes, next->planes);
    auto shared = std::make_shared<const Network>(*std::move(next));
    {
      const std::lock_guard lock(mutex_);
      network_.swap(shared);
      ++version_;
    }
    callbacks_.on_change();
  }
  stale_ = false;
  for (const Interface& plane : network_->planes) {
    SetCarrier(plane.index, plane.carrier);
  }
}

}  // namespace mrc::kernel
