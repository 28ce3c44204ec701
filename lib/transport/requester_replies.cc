// The requester: SACKs, NACKs, ACKs and NAKs.

#include <algorithm>
#include <bit>
#include <utility>

#include "transport/requester.h"

namespace mrc {
namespace {

// Trims are the congestion window's to cure, for as long as it can.
constexpr Duration kTrimPatience = 10ms;
constexpr Duration kLongestPause = 50ms;

}  // namespace

PacketIndex Requester::IndexOf(Psn psn) const {
  return window_.first() + (psn - oldest_psn());
}

// Whether the packet has been sent, and its request has not completed.
bool Requester::IsOpen(PacketIndex index) const {
  const uint32_t first = queue_.first_open();
  return index < window_.end() &&
         (first != next_request_ || next_offset_ != 0) &&
         index >= queue_[first].first_packet;
}

// We keep send times and send no TSETH, so a sample is good only if it is known
// which transmission was answered (8.4).
std::optional<Duration> Requester::RttOf(const PacketRecord& record,
                                         const wire::Packet& packet,
                                         std::optional<PathId> path) {
  if (record.path != path ||
      record.transmissions != (packet.bth.retransmit ? 2 : 1)) {
    return std::nullopt;
  }
  const Duration elapsed = connection_.context.now - record.sent;
  const Duration service = connection_.config.peer_reports_service_time
                               ? packet.sack.timestamp * wire::kTimestampUnit
                               : 0ns;
  if (service >= elapsed) return std::nullopt;
  connection_.peer.delays.OnRoundTrip(elapsed);
  return elapsed - service;
}

[[gnu::always_inline]] inline void Requester::NoteArrival(
    const PacketRecord& record, bool was_lost, Instant& evidence) {
  bytes_.OnAcknowledged(record.nominal_size, was_lost);
  // Of a packet sent twice, either copy may be the one that arrived.
  if (record.transmissions != 1) return;
  Peer& peer = connection_.peer;
  evidence = Later(evidence, record.sent);
  peer.health.OnArrived(record.path, record.sent);
  peer.delays.OnAcknowledged(record.path.plane,
                             connection_.context.now - record.sent);
  if (peer.pacer.paced().contains(record.path.plane) ||
      peer.health.last_arrival() - record.sent >
          connection_.context.congestion.least_base_rtt) [[unlikely]] {
    JudgeDelay(record);
  }
}

// A packet is late if the QP had to wait for it, or nearly, and its plane is to
// blame. Send times show that it was overtaken: a pause at either end delays
// every plane alike.
[[gnu::noinline]] void Requester::JudgeDelay(const PacketRecord& record) {
  Peer& peer = connection_.peer;
  const Instant now = connection_.context.now;
  const PlaneId plane = record.path.plane;
  const Duration usual = peer.delays.Fastest(peer.health.healthy());
  const bool holds_up =
      window_.end() - window_.first() > window_limit_ * 3 / 4 ||
      !MaySendNew() || !peer.congestion->IsOpen();
  if (holds_up && peer.health.last_arrival() - record.sent > usual * 3 / 2 &&
      peer.delays.Of(plane) > usual * 5 / 2) {
    peer.pacer.OnLate(plane, record.sent, now, usual);
  } else if (peer.pacer.paced().contains(plane) &&
             (!holds_up || now - record.sent < 2 * usual)) {
    peer.pacer.OnPrompt(plane, usual);
  }
}

void Requester::OnProgress() {
  const Instant now = connection_.context.now;
  retry_.OnProgress(now);
  silent_since_ = now;
  silences_ = 0;
  if (std::exchange(first_at_progress_, window_.first()) != window_.first()) {
    advanced_at_ = now;
    paused_until_ = kNever;
  }
  connection_.peer.prober.OnDataAcknowledged(now);
}

bool Requester::OnSack(const wire::Packet& packet,
                       const std::optional<Prober::Probe>& probe) {
  const wire::Sack& sack = packet.sack;
  const Instant now = connection_.context.now;
  Peer& peer = connection_.peer;
  const uint64_t bitmap = connection_.context.settings.bitmap_msb_first
                              ? wire::ReverseBitmap(sack.bitmap)
                              : sack.bitmap;
  const PacketIndex cack = IndexOf(sack.cack_psn);
  if (cack >= window_.end() || cack < -1) {
    ++connection_.counters[QpCounter::kRepliesIgnored];
    return true;
  }
  const PacketIndex trigger = cack + sack.ack_psn_offset;
  if (trigger < window_.first() && cack < window_.first() &&
      !sack.answers_probe && trigger != acked_index_ && !IsOpen(trigger) &&
      cack + sack.bitmap_offset + static_cast<int>(std::bit_width(bitmap)) <=
          window_.first()) {
    return false;
  }
  answered_at_ = last_reply_ = now;

  Instant evidence = probe ? probe->sent : kLongAgo;
  std::optional<Duration> rtt;
  if (!sack.answers_probe &&
      (window_.Contains(trigger) || trigger == acked_index_)) {
    const PacketRecord& record =
        window_.Contains(trigger) ? window_[trigger] : acked_record_;
    rtt = RttOf(record, packet,
                peer.framer.evs().Find(sack.entropy, record.path));
    if (rtt) evidence = record.sent;
    if (trigger == acked_index_) acked_index_.reset();
  }

  if (connection_.config.dynamic_mpr) {
    if (sack.mpr == 0) {
      ++connection_.counters[QpCounter::kZeroMprSacks];
    } else if (cack >= window_.first()) {
      window_limit_ = std::min<int>(sack.mpr, kMaxMpr) * wire::kMprUnit;
    }
  }

  const int waiting = window_.unacknowledged();
  const auto note = [&](const PacketRecord& record, bool was_lost) {
    NoteArrival(record, was_lost, evidence);
  };
  window_.AcknowledgeBefore(cack + 1, note);
  window_.Acknowledge(cack + sack.bitmap_offset, bitmap, note);
  if (!sack.answers_probe) window_.Acknowledge(trigger, 1, note);
  if (window_.unacknowledged() != waiting) OnProgress();

  if (sack.cc_type == 0) bytes_.OnReceivedTotal(sack.received_bytes);
  bytes_.SetParked(false);
  peer.congestion->OnSack({.newly_received = bytes_.TakeNewlyReceived(),
                           .rtt = rtt,
                           .marked = sack.mark == wire::PathMark::kSkipOnce,
                           .penalty = sack.penalty,
                           .restore = sack.restore_cwnd},
                          now);
  losses_.OnSack(sack, cack, evidence);
  return true;
}

void Requester::OnNack(const wire::Packet& packet) {
  using wire::NackReason;
  const wire::Nack& nack = packet.nack;
  Peer& peer = connection_.peer;
  const PacketIndex index = IndexOf(nack.psn);
  if (nack.reason == NackReason::kUnexpectedEvent && IsOpen(index)) {
    failure_ = {WorkStatus::kRemoteOperation,
                "the responder reported an unexpected event"};
    return;
  }
  const bool retriable = wire::IsTrim(nack.reason) ||
                         nack.reason == NackReason::kNoBitmap ||
                         nack.reason == NackReason::kNoPacketBuffer ||
                         nack.reason == NackReason::kNoResource ||
                         nack.reason == NackReason::kPsnOutOfWindow;
  if (!retriable || index >= window_.end()) {
    ++connection_.counters[QpCounter::kRepliesIgnored];
    return;
  }
  if (!IsOpen(index)) return;
  answered_at_ = last_reply_ = connection_.context.now;
  if (!window_.Contains(index) || !window_.IsInFlight(index)) return;

  // A NACK of an earlier transmission is stale.
  PacketRecord& record = window_[index];
  const std::optional<PathId> echoed =
      peer.framer.evs().Find(nack.entropy, record.path);
  if (packet.bth.retransmit != (record.transmissions > 1) ||
      (record.transmissions > 2 && echoed != record.path)) {
    return;
  }
  if (!retry_.OnNack(connection_.context.now, index == window_.first())) {
    failure_ = {WorkStatus::kRetryExceeded, "retries used up by NACKs"};
    return;
  }
  // Something did reach the responder, so the path is alive.
  peer.health.OnArrived(record.path, record.sent);
  if (nack.reason == NackReason::kTrimmed) peer.health.OnCongested(record.path);
  losses_.MarkLost(index);
  if (wire::IsTrim(nack.reason)) {
    peer.congestion->OnTrim(record.nominal_size, connection_.context.now);
  }
  record.refused = true;
  if (record.transmissions > 1) PauseAfterNack(wire::IsTrim(nack.reason));
}

// A resend has been refused too. The pause grows with the stall, and ends when
// the oldest packet arrives, since that is what a full responder waits for.
void Requester::PauseAfterNack(bool trimmed) {
  const Instant now = connection_.context.now;
  const Duration stall = now - advanced_at_ - (trimmed ? kTrimPatience : 0ns);
  if (stall > 0ns && paused_until_ == kNever &&
      !connection_.context.settings.strict) {
    paused_until_ = now + std::min(stall / 2, kLongestPause);
  }
}

void Requester::OnAck(const wire::Packet& packet) {
  const PacketIndex index = IndexOf(packet.bth.psn);
  if (index >= window_.end() || index < -1) {
    ++connection_.counters[QpCounter::kRepliesIgnored];
    return;
  }
  if (!IsOpen(index)) return;
  answered_at_ = last_reply_ = connection_.context.now;
  if (!packet.aeth.is_ack()) {
    OnNak(packet, index);
    return;
  }
  const int waiting = window_.unacknowledged();
  const uint32_t open = queue_.first_open();
  if (window_.Contains(index)) {
    acked_index_ = index;
    acked_record_ = window_[index];
  }
  Instant evidence = kLongAgo;
  window_.AcknowledgeBefore(index + 1,
                            [&](const PacketRecord& record, bool was_lost) {
                              NoteArrival(record, was_lost, evidence);
                            });
  bytes_.SetParked(false);
  FinishThrough(index + 1, UINT32_MAX);
  if (window_.unacknowledged() != waiting || queue_.first_open() != open) {
    OnProgress();
  }
}

void Requester::OnNak(const wire::Packet& packet, PacketIndex index) {
  std::optional<Failure> failure;
  switch (packet.aeth.syndrome) {
    case wire::Syndrome::kInvalidRequest:
      failure = {WorkStatus::kRemoteInvalidRequest,
                 "the responder refused a request as invalid; check that both "
                 "ends have the same MTU and WriteIMM limit"};
      break;
    case wire::Syndrome::kRemoteAccess:
      failure = {WorkStatus::kRemoteAccess,
                 "the responder refused a request's key, bounds or access"};
      break;
    case wire::Syndrome::kRemoteOperation:
      failure = {WorkStatus::kRemoteOperation,
                 "the responder could not complete a request; check that it "
                 "has a receive posted for each immediate"};
      break;
    default:
      break;
  }
  if (!failure) {
    ++connection_.counters[QpCounter::kRepliesIgnored];
    return;
  }
  // A NAK's PSN acknowledges nothing. Its MSN counts what succeeded.
  const int32_t succeeded = packet.aeth.msn - Msn(queue_.first_open());
  FinishThrough(index, std::max(succeeded, 0));
  if (!failure_) failure_ = std::move(failure);
}

// Finishes, with success, at most so many requests that lie before `end`.
void Requester::FinishThrough(PacketIndex end, uint32_t at_most) {
  for (; at_most != 0 && queue_.first_open() != next_request_; --at_most) {
    const SendQueue::Request& request = queue_[queue_.first_open()];
    if (request.end_packet > end || unreadable_ == queue_.first_open()) break;
    if (request.with_immediate) --immediates_in_flight_;
    queue_.Finish(WorkStatus::kSuccess);
  }
  if (unreadable_) OnUnreadable(*unreadable_);
}

}  // namespace mrc
