#include "link/udp/liveness.h"

#include <algorithm>
#include <utility>

#include "base/make_room.h"

namespace mrc::udp {
namespace {

constexpr Duration kFirstCheck = 20ms;
constexpr Duration kLongestCheck = 500ms;
// A firewall on one plane refuses in the same words as a closed port. The peer
// has this long to answer on another.
constexpr Duration kRefusalGrace = 200ms;

}  // namespace

void Liveness::OnConnect(Qpn qpn) {
  const auto [entry, is_new] = MakeRoom(lives_).try_emplace(qpn.low16());
  if (std::exchange(entry->second, 0) != 0 || is_new) {
    newcomers_.push_back(qpn.low16());
  }
  heard_ = true;
}

void Liveness::OnLife(uint64_t life, bool fresh) {
  life_ = life;
  heard_ = true;
  if (!fresh) return;
  for (const uint16_t qp : newcomers_) lives_[qp] = life;
  newcomers_.clear();
}

void Liveness::OnRefused(Instant now) {
  if (refused_at_ != kNever && !heard_) return;
  refused_at_ = now;
  heard_ = false;
  next_check_ = now;
  check_interval_ = {};
}

bool Liveness::HasEnded(Qpn qpn, Instant now) const {
  const auto found = lives_.find(qpn.low16());
  if (found == lives_.end()) return false;
  if (found->second != 0 && found->second != life_) return true;
  return !heard_ && refused_at_ <= now - kRefusalGrace;
}

bool Liveness::ShouldAsk(Instant now) {
  if (now < next_check_) return false;
  silent_ = !std::exchange(heard_, false);
  if (!silent_) refused_at_ = kNever;
  check_interval_ = std::clamp(silent_ ? 2 * check_interval_ : Duration{},
                               kFirstCheck, kLongestCheck);
  next_check_ = now + check_interval_;
  return silent_;
}

}  // namespace mrc::udp
