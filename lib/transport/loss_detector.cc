#include "transport/loss_detector.h"

#include <algorithm>

namespace mrc {

void LossDetector::OnSack(const wire::Sack& sack, PacketIndex cack,
                          Instant evidence) {
  evidence_ = std::max(evidence_, evidence);
  if (window_.unacknowledged() == 0) return;
  const PathDelays& delays = connection_.peer.delays;
  const PlaneSet planes = connection_.peer.health.healthy();
  const Duration fastest = delays.Fastest(planes);

  // A bitmap shows only 64 packets. If the responder holds more than we know
  // of, one outside it may have been reported in a SACK that is slow or lost.
  const PacketIndex shown = cack + sack.bitmap_offset;
  const PacketIndex known =
      window_.first() - (cack + 1) + window_.acknowledged();
  const bool informed = sack.cc_type == 0 && sack.ooo_count <= known;

  window_.ForEachInFlight([&](PacketIndex index, const PacketRecord& record) {
    if (record.transmissions > 1) return true;
    const Duration lead = evidence - record.sent;
    // First transmissions are in order of time, so the rest are newer still.
    if (lead <= fastest) return false;

    Duration allowed = delays.Reordering(record.path.plane, fastest);
    const bool certain =
        informed || index == cack + 1 ||
        (index >= shown && index < shown + wire::Sack::kBitmapBits);
    if (!certain) {
      for (const PlaneId plane : planes) {
        allowed = std::max(allowed, 2 * delays.Reordering(plane, fastest));
      }
    }
    if (lead > allowed) {
      ++connection_.counters[QpCounter::kLossesDetected];
      GiveUp(index, certain);
    }
    return true;
  });
}

Instant LossDetector::ResendDeadline(const PacketRecord& record) const {
  const Peer& peer = connection_.peer;
  const Duration fastest = peer.delays.Fastest(peer.health.healthy());
  const Duration wait =
      std::max(peer.delays.Timeout(),
               fastest + peer.delays.Reordering(record.path.plane, fastest));

  return record.sent + std::min(longest_wait_, BackOff(wait, record.timeouts));
}

void LossDetector::OnResent(const PacketRecord& record) {
  // In strict mode, only the QP's retry timer may resend it again.
  if (connection_.context.settings.strict) return;
  deadline_ = std::min(deadline_, ResendDeadline(record));
}

void LossDetector::OnDeadline() {
  deadline_ = kNever;
  window_.ForEachInFlight([&](PacketIndex index, const PacketRecord& record) {
    if (record.transmissions == 1) return true;
    const Instant due = ResendDeadline(record);
    if (due > connection_.context.now) {
      deadline_ = std::min(deadline_, due);
    } else {
      ++connection_.counters[QpCounter::kTimeouts];
      if (record.timeouts != UINT8_MAX) ++window_[index].timeouts;
      // The path is to blame only if others have worked since.
      GiveUp(index, evidence_ > record.sent + (due - record.sent) / 4);
    }
    return true;
  });
}

void LossDetector::GiveUpOldest() {
  if (window_.lost() != 0) return;
  window_.ForEachInFlight([&](PacketIndex index, const PacketRecord&) {
    MarkLost(index);
    return false;
  });
}

void LossDetector::GiveUpAll() {
  window_.ForEachInFlight([&](PacketIndex index, const PacketRecord&) {
    GiveUp(index, false);
    return true;
  });
}

void LossDetector::GiveUp(PacketIndex index, bool blame_path) {
  const PacketRecord& record = window_[index];
  Peer& peer = connection_.peer;
  MarkLost(index);
  peer.congestion->OnLoss(record.nominal_size);
  // A burst that one queue drops falls unevenly on the planes, by chance.
  if (blame_path && !connection_.MayHaveOverflowed(record.sent)) {
    peer.health.OnLost(record.path, record.sent, connection_.context.now);
  }
}

void LossDetector::MarkLost(PacketIndex index) {
  window_.MarkLost(index);
  bytes_.OnLost(window_[index].nominal_size);
}

}  // namespace mrc
