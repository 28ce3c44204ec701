#include "link/udp/udp_link.h"

#include <unistd.h>

#include <algorithm>
#include <tuple>
#include <utility>

namespace mrc::udp {
namespace {

// Looking into an empty socket takes a system call. Between full batches of
// small packets it is done no more often than between those of large ones.
constexpr Duration kBusyLookPeriod = 60us;

Hello SelfOf(const Outlets& outlets, int block) {
  Hello self{.gid = outlets.home.address, .block = static_cast<uint8_t>(block)};
  for (const Port& port : outlets.ports) self.addresses.push_back(port.address);
  return self;
}

// The time serves only if the kernel has no entropy to give.
uint64_t NewNonce(Instant now) {
  auto nonce = static_cast<uint64_t>(now.time_since_epoch().count());
  std::ignore = getentropy(&nonce, sizeof nonce);
  return nonce | 1;
}

}  // namespace

UdpLink::UdpLink(const Outlets& outlets, int block, Descriptor listener,
                 kernel::Sleeper sleeper, uint8_t dscp)
    : planes_(PlaneSet::FirstN(static_cast<int>(outlets.ports.size()))),
      contacts_(SelfOf(outlets, block)),
      sender_(outlets, contacts_),
      receiver_(std::move(listener), contacts_,
                {.gid = outlets.home.address,
                 .planes = planes_.size(),
                 .first_port = outlets.first_port,
                 .dscp = dscp,
                 .on_hello = [this](const Hello& hello,
                                    PlaneId plane) { OnHello(hello, plane); }}),
      sleeper_(std::move(sleeper)) {
  sleeper_.Watch(receiver_.socket().get());
  std::fill_n(state_.room.begin(), planes_.size(), 2 * kMaxBatch);
}

void UdpLink::OnConnect(const IpAddress& /*source*/, const IpAddress& peer,
                        Qpn qpn, Instant now) {
  contacts_.Add(peer, qpn.block(), NewNonce(now));
  Poll(now);
}

const LinkState& UdpLink::Poll(Instant now) {
  if (now >= contacts_.next_hello()) {
    contacts_.SendDueHellos(now, [&](const Contact& to, const Hello& hello) {
      for (const PlaneId plane : planes_) {
        sender_.Send(hello, to.gid, to.block, plane);
      }
    });
  }
  state_.next_event = contacts_.next_hello();
  state_.carrier = watcher_->carrier();
  return state_;
}

void UdpLink::Send(std::span<wire::TxFrame> frames, Instant /*now*/) {
  state_.externals_released += std::ranges::count(
      frames, wire::PayloadKind::kExternal, &wire::TxFrame::kind);
  const uint64_t failures = sender_.failures();
  sender_.Send(frames);
  busy_ = frames.size() == kMaxBatch;
  if (sender_.failures() != failures) watcher_->Recheck();
}

size_t UdpLink::Receive(std::span<wire::RxFrame> frames, Instant now) {
  if (std::exchange(busy_, false) && receiver_.drained() &&
      now < last_look_ + kBusyLookPeriod) {
    return 0;
  }
  last_look_ = now;
  const size_t count = receiver_.Receive(frames, now);
  state_.backlog = receiver_.backlog();
  return count;
}

void UdpLink::OnHello(const Hello& hello, PlaneId plane) {
  if (const std::optional<Hello> answer = contacts_.OnHello(hello)) {
    sender_.Send(*answer, hello.gid, hello.block, plane);
  }
}

void UdpLink::AppendCounters(std::vector<NamedCounter>& out) const {
  sender_.AppendCounters(out);
  receiver_.AppendCounters(out);
}

}  // namespace mrc::udp
