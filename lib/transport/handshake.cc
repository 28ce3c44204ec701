#include "transport/handshake.h"

#include <algorithm>
#include <cassert>
#include <cstdlib>

#include "base/format.h"
#include "transport/loss_detector.h"

namespace mrc {
namespace {

using wire::Greeting;

// How long a packet is taken to live, where no P_Key can mark it as old.
constexpr Duration kQuietTime = 100ms;
// More packets than a QP can send in that time.
constexpr int32_t kNearPsns = 1 << 21;
constexpr int kFirstCopies = 2;

uint16_t PkeyOf(uint32_t generation) {
  constexpr uint32_t kFirst = 0x8001;
  return generation == 0
             ? wire::kDefaultPkey
             : kFirst + (generation - 1) % (Greeting::kPkey - kFirst);
}

}  // namespace

Handshake::Handshake(TransportContext& context, Qpn qpn, uint32_t generation)
    : context_(context),
      qpn_(qpn),
      generation_(context.settings.strict ? 0 : generation) {}

void Handshake::Start(Connection& connection) {
  connection_ = &connection;
  peer_born_ = peer_generation_ = peer_times_left_ = 0;
  peer_expects_.reset();
  carried_ = greeted_ = foreign_ = false;
  if (!past_ && generation_ == 0) return;
  NextGeneration();
  born_ = generation_;
  Ask();
}

void Handshake::Leave(Psn next_sent, Psn next_received) {
  if (!context_.settings.strict) {
    // Traffic shows that the peer was in this very connection, even if it has
    // counted one that we never joined.
    const uint32_t earlier =
        std::max(TimesLeft(), carried_ ? peer_times_left_ : 0);
    past_ = {connection_->peer.address,
             connection_->config.peer_qpn,
             next_sent,
             next_received,
             context_.now,
             earlier + 1,
             past_ && context_.now - past_->left < kQuietTime};
    quiet_until_ = context_.now + kQuietTime;
  }
  connection_ = nullptr;
}

void Handshake::NextGeneration() {
  do {
    pkey_ = PkeyOf(++generation_);
  } while (pkey_ == context_.settings.reliability_pkey);
  asked_ = 0;
  next_ask_ = context_.now;
}

uint16_t Handshake::ProbeId() const {
  return static_cast<uint16_t>(Random(generation_).Next());
}

bool Handshake::MayMeetOldPackets(Psn first, Psn Past::*next) const {
  return past_ && context_.now < quiet_until_ &&
         (past_->brief || (past_->peer == connection_->peer.address &&
                           std::abs(first - *past_.*next) < kNearPsns));
}

bool Handshake::Admits(const wire::Packet& packet) {
  assert(connection_ != nullptr);
  const bool plain = context_.settings.IsPlainPkey(packet.bth.pkey);
  if (generation_ == 0) return plain;
  if (plain && !greeted_ && packet.bth.opcode == wire::Opcode::kSack &&
      packet.trim == wire::Trim::kNone && packet.sack.answers_probe &&
      static_cast<uint16_t>(packet.sack.ack_psn_offset) == ProbeId()) {
    foreign_ = true;
    return false;
  }
  if (!foreign_) {
    Ask();
    return false;
  }
  // An old reply cannot harm a requester that has yet to send.
  if (MayMeetOldPackets(connection_->config.first_psn, &Past::next_received)) {
    return plain && !wire::IsWrite(packet.bth.opcode);
  }
  if (plain) pkey_ = wire::kDefaultPkey;
  return plain;
}

bool Handshake::MaySend(Psn first_psn) const {
  if (born_ == 0 && peer_born_ == 0) return true;
  // A peer that expects another PSN has yet to be reset, and might take our
  // packets for duplicates.
  return foreign_ ? !MayMeetOldPackets(first_psn, &Past::next_sent)
                  : peer_expects_ == first_psn;
}

std::string Handshake::Obstacle(Psn first_psn) const {
  if (!peer_expects_) return "; check that the peer has connected again too";
  return Format(
      ", as the peer expects PSN %#x and not %#x; reset both ends, and give "
      "each the other's first PSN",
      peer_expects_->value(), first_psn.value());
}

void Handshake::Ask() {
  if (foreign_ || context_.now < next_ask_) return;
  Peer& peer = connection_->peer;
  const int planes = peer.health.reachable().size();
  for (int i = asked_ == 0 ? std::min(kFirstCopies, planes) : planes; i > 0;
       --i) {
    const std::optional<PathId> path = peer.prober.NextGuess();
    if (!path) break;
    wire::Probe probe = connection_->NewProbe(ProbeId());
    probe.Mark(wire::ProbeMark::kGreetMe, qpn_);
    peer.framer.SendControl(
        *path, connection_->ReliabilityBth(wire::Opcode::kProbe, Psn()), probe);
  }
  next_ask_ = context_.now + BackOff(peer.delays.Timeout(), asked_++);
}

uint32_t Handshake::TimesLeft(const IpAddress& peer, Qpn qpn) const {
  return past_ && past_->peer == peer && past_->peer_qpn == qpn
             ? past_->times_left
             : 0;
}

uint32_t Handshake::TimesLeft() const {
  return TimesLeft(connection_->peer.address, connection_->config.peer_qpn);
}

Duration Handshake::SinceLeaving() const {
  return past_ ? context_.now - past_->left : 0ns;
}

Greeting Handshake::Decline(const wire::Packet& probe) const {
  return {.state = Greeting::State::kElsewhere,
          .source = qpn_,
          .generation = generation_,
          .times_left = TimesLeft(probe.source, probe.probe.sender()),
          .since_leaving = SinceLeaving()};
}

void Handshake::Greet(const wire::Packet& packet, Psn next_received,
                      bool failed) const {
  Peer& peer = connection_->peer;
  const Qpn to = connection_->config.peer_qpn;
  const auto path = peer.ReplyPath(packet.plane, packet.udp_port, true);
  if (!path) return;
  peer.framer.SendControl(
      *path, Greeting::BthTo(to),
      Greeting{.state = failed ? Greeting::State::kFailed
                               : Greeting::State::kConnected,
               .source = qpn_,
               .wants_reply = born_ != 0 && !peer_expects_,
               .next_psn = next_received,
               .born = born_,
               .generation = generation_,
               .echo = peer_generation_,
               .times_left = TimesLeft(),
               .since_leaving = SinceLeaving()});
}

std::optional<Instant> Handshake::PeerLeftAt(const Greeting& greeting) const {
  if (greeting.state == Greeting::State::kDestroyed) return kNever;
  if (greeting.generation < peer_generation_) return {};
  if (greeting.state == Greeting::State::kFailed) {
    return greeting.times_left < TimesLeft() ? std::nullopt
                                             : std::optional(kNever);
  }
  const bool known = greeting.state == Greeting::State::kConnected &&
                     greeting.born <= peer_born_;
  // Ignore a disconnection that we have already made at this end.
  if (known || greeting.times_left <= TimesLeft()) return {};
  return context_.now - greeting.since_leaving;
}

bool Handshake::Adopt(const Greeting& greeting) {
  if (greeting.state != Greeting::State::kConnected ||
      greeting.generation < peer_generation_) {
    return false;
  }
  if (foreign_) pkey_ = PkeyOf(generation_);
  foreign_ = false;
  greeted_ = true;
  peer_generation_ = greeting.generation;
  connection_->peer_pkey = PkeyOf(peer_generation_);
  peer_times_left_ = greeting.times_left;
  if (greeting.born > peer_born_) {
    carried_ = false;
    peer_born_ = greeting.born;
    peer_expects_.reset();
    NextGeneration();
  }
  if (greeting.echo >= born_) peer_expects_ = greeting.next_psn;
  return greeting.wants_reply || greeting.echo != generation_;
}

}  // namespace mrc
