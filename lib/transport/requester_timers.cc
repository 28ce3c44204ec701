// The requester: what it does when replies do not come.

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "transport/requester.h"

namespace mrc {
namespace {

// Up to this long, silence is put down to a peer that is not being scheduled.
constexpr Duration kLongSilence = 10ms;
constexpr int kFirstProbes = 2;
constexpr int kLeastBurst = 32;

const char* WhyUnreachable(const PathHealth& health) {
  const bool denied = std::ranges::all_of(
      health.Report().paths,
      [](const PathReport& path) { return path.state == PathState::kDenied; });
  return denied ? ", and every path that it may use is denied; `mrc_ctl deny` "
                  "lists the denials"
                : ", and no port that it may use is enabled and has carrier";
}

}  // namespace

bool Requester::AwaitsReply() const {
  return window_.unacknowledged() != 0 || queue_.first_open() != next_request_;
}

// Whether the first open request has arrived in full.
bool Requester::AwaitsOnlyAck() const {
  return queue_.first_open() != next_request_ &&
         queue_[queue_.first_open()].end_packet <= window_.first();
}

// If the queue has then run empty, the timeout and every plane's delay are far
// too long, and only probes can correct them.
bool Requester::MayHaveLostBurst() const {
  return window_.unacknowledged() > kLeastBurst &&
         connection_.MayHaveOverflowed(silent_since_ -
                                       connection_.peer.delays.Timeout());
}

Instant Requester::SilenceDeadline() const {
  if (!AwaitsReply() || !introduced_) return kNever;
  // Probes are cheap, so one that is due need not wait for an estimate that a
  // pause has inflated.
  const PathDelays& delays = connection_.peer.delays;
  const Duration wait =
      std::min(delays.Timeout(), 4 * delays.Unloaded() + kLongSilence);
  if (!MayHaveLostBurst()) return silent_since_ + BackOff(wait, silences_);
  return silent_since_ +
         (silences_ == 0 ? delays.Unloaded() : BackOff(wait, silences_ - 1));
}

Instant Requester::deadline() const {
  if (queue_.first_open() == queue_.end()) return kNever;
  return std::min({introduced_ ? SilenceDeadline() : handshake_.deadline(),
                   losses_.deadline(), retry_.deadline(), paused_until_});
}

void Requester::OnDeadline() {
  if (!busy_ || queue_.first_open() == queue_.end()) return;
  const Instant now = connection_.context.now;
  const Instant due = std::min(SilenceDeadline(), retry_.deadline());
  if (due < now - kLongSilence) {
    // We have not been running. Only a silence timer shows since when.
    if (AwaitsReply()) {
      retry_.Postpone(now - due);
    } else {
      retry_.OnProgress(now);
    }
  }
  if (!introduced_) {
    handshake_.Ask();
    if (connection_.PeerHasEnded()) retry_.OnPeerGone(now);
  }
  if (now >= paused_until_) paused_until_ = kNever;
  if (now >= losses_.deadline()) losses_.OnDeadline();
  if (now >= SilenceDeadline()) OnSilence();
  if (now >= retry_.deadline()) OnRetryTimer();
}

// Asks rather than resends: the answer to a probe shows what is missing, and if
// the peer was merely slow, nothing has been wasted.
void Requester::OnSilence() {
  const Instant now = connection_.context.now;
  Peer& peer = connection_.peer;
  const bool first = silences_++ == 0;
  const bool few = first && !MayHaveLostBurst();
  const bool strict = connection_.context.settings.strict;
  const bool long_silence = !first && now - last_reply_ >= kLongSilence;
  silent_since_ = now;
  const int probes = few ? std::min(kFirstProbes, peer.health.healthy().size())
                         : peer.health.reachable().size();
  for (int i = 0; i < probes; ++i) {
    const auto path =
        few ? peer.reply_sprayer.Next(peer.health, peer.health.healthy())
            : peer.prober.NextGuess();
    if (!path) continue;
    connection_.SendProbe(*path, false,
                          long_silence && !strict
                              ? wire::ProbeMark::kGreetMeIfGone
                              : wire::ProbeMark::kNone);
  }
  if (first) return;

  if (long_silence && !bytes_.parked()) {
    bytes_.SetParked(true);
    peer.last_parked = now;
  }
  if (strict) return;
  if (long_silence && connection_.PeerHasEnded()) retry_.OnPeerGone(now);
  // A probe draws an ACK only from a responder of ours.
  chase_ack_ = AwaitsOnlyAck();
  if (long_silence) losses_.GiveUpOldest();
  if (long_silence || chase_ack_) ++connection_.counters[QpCounter::kTimeouts];
}

bool Requester::OnPeerLeft(Instant when) {
  const bool doomed = busy_ && busy_since_ <= when;
  if (doomed) retry_.OnPeerGone(connection_.context.now);
  return doomed;
}

std::string Requester::WhyNoProgress() const {
  const Instant now = connection_.context.now;
  const PathHealth& health = connection_.peer.health;
  if (retry_.peer_gone()) {
    return ", and the peer has ended, or its QP has failed or been reset or "
           "destroyed";
  }
  if (health.reachable().empty()) return WhyUnreachable(health);
  if (!introduced_) return handshake_.Obstacle(oldest_psn());
  return last_reply_ > now - (now - retry_.last_progress()) / 2
             ? ", though it replies; check that full-sized packets "
               "reach it untrimmed, and the paths' MTU"
             : "; check that the peer is running and reachable";
}

void Requester::OnRetryTimer() {
  const Instant now = connection_.context.now;
  const Peer& peer = connection_.peer;
  // A QP that only waits for its turn has not been ignored.
  if (introduced_ && !retry_.peer_gone() && !AwaitsReply() &&
      peer.last_sent > retry_.last_progress()) {
    retry_.OnProgress(now);
    return;
  }
  if (!retry_.OnExpiry(now)) {
    failure_ = {WorkStatus::kRetryExceeded,
                absl::StrCat("retries exceeded: no progress for ",
                             (now - retry_.last_progress()) / 1ms, " ms",
                             WhyNoProgress())};
    return;
  }
  ++connection_.counters[QpCounter::kTimeouts];
  losses_.GiveUpAll();
  chase_ack_ = AwaitsOnlyAck();
}

}  // namespace mrc
