#include "fabric/fault_injector.h"

#include <algorithm>
#include <utility>

#include "fabric/forwarding.h"
#include "fabric/switch_queue.h"

namespace mrc::fabric {

FaultInjector::FaultInjector(std::vector<Fault> faults,
                             const wire::DscpMap& dscp, Instant epoch,
                             uint64_t seed)
    : dscp_(dscp), epoch_(epoch), random_(seed) {
  for (Fault& fault : faults) entries_.push_back({std::move(fault)});
}

void FaultInjector::Refresh(Instant now) {
  if (now < next_change_) return;
  const Duration elapsed = now - epoch_;
  Duration next = Duration::max();
  active_.clear();
  for (size_t i = 0; i < entries_.size(); ++i) {
    const Fault& fault = entries_[i].fault;
    if (elapsed >= fault.end) continue;
    if (elapsed < fault.start) {
      next = std::min(next, fault.start);
      continue;
    }
    next = std::min(next, fault.end);
    if (fault.kind == FaultKind::kFlap) {
      const int64_t phase = (elapsed - fault.start) / fault.period;
      next = std::min(next, fault.start + (phase + 1) * fault.period);
      if (phase % 2 != 0) continue;
    }
    active_.push_back(i);
  }
  next_change_ = next == Duration::max() ? kNever : epoch_ + next;
}

Instant FaultInjector::NextChange(Instant now) {
  Refresh(now);
  return next_change_;
}

PlaneSet FaultInjector::Carrier(const AddressPlan& plan, int host,
                                Instant now) {
  Refresh(now);
  const PlaneSet all = PlaneSet::FirstN(plan.planes);
  PlaneSet up = all;
  for (const size_t index : active_) {
    const Fault& fault = entries_[index].fault;
    if (fault.kind != FaultKind::kDown && fault.kind != FaultKind::kFlap) {
      continue;
    }
    for (const PlaneId plane : all) {
      if (fault.target.IsOn(plan.RouteBetween(host, host, plane, 0))) {
        up.erase(plane);
      }
    }
  }
  return up;
}

FaultInjector::Verdict FaultInjector::Apply(const Route& route,
                                            wire::TxFrame& frame, Instant now,
                                            const Route* passed) {
  Refresh(now);
  Verdict verdict;
  bool corrupt = false;
  for (const size_t index : active_) {
    Entry& entry = entries_[index];
    const Fault& fault = entry.fault;
    if (!fault.target.IsOn(route) ||
        (passed != nullptr && fault.target.IsOn(*passed))) {
      continue;
    }
    const auto strikes = [&] { return random_.Chance(fault.probability); };
    switch (fault.kind) {
      case FaultKind::kDown:
      case FaultKind::kBlackhole:
      case FaultKind::kFlap:
        verdict.drop = true;
        break;
      case FaultKind::kLoss:
        verdict.drop = strikes();
        break;
      case FaultKind::kCorrupt:
        corrupt |= strikes();
        break;
      case FaultKind::kDup:
        verdict.duplicate |= strikes();
        break;
      case FaultKind::kTrim:
        if (IsTrimmable(frame, dscp_) && strikes()) {
          Trim(entry, route, frame, verdict);
        }
        break;
      case FaultKind::kEcn:
        if (strikes()) MarkCongested(frame);
        break;
      case FaultKind::kDelay:
        verdict.delay += fault.period;
        break;
      case FaultKind::kRate:
        Enqueue(entry, route, frame, now, verdict);
        break;
      case FaultKind::kMtu:
        verdict.drop = frame.size() - wire::kEthernetSize > fault.mtu;
        break;
    }
    if (verdict.drop) return verdict;
  }
  if (corrupt) {
    const auto bits = static_cast<uint32_t>(frame.size() * 8);
    const uint32_t first = wire::kEthernetSize * 8;
    verdict.flip_bit = first + random_.Below(bits - first);
  }
  return verdict;
}

void FaultInjector::Trim(const Entry& entry, const Route& route,
                         wire::TxFrame& frame, Verdict& verdict) const {
  verdict.trimmed = true;
  const bool last_hop = entry.fault.target.host == route.dest_host;
  TrimFrame(frame, last_hop ? dscp_.trimmed_last_hop : dscp_.trimmed);
}

void FaultInjector::Enqueue(Entry& entry, const Route& route,
                            wire::TxFrame& frame, Instant now,
                            Verdict& verdict) {
  // Control packets and trimmed packets have priority, and are too small to
  // count.
  const uint8_t dscp =
      wire::ReadTrafficClass(frame.header + wire::kEthernetSize).dscp();
  if (dscp == dscp_.control || frame.kind == wire::PayloadKind::kSealed) return;

  const Instant starts = std::max(now, entry.queue_drains);
  const double fill = entry.fault.rate.BytesIn(starts - now) / kQueueBytes;
  if (fill >= 1) {
    verdict.drop = !IsTrimmable(frame, dscp_);
    if (!verdict.drop) Trim(entry, route, frame, verdict);
    return;
  }
  if (random_.Chance((fill - kMarkFrom) / (kMarkAll - kMarkFrom))) {
    MarkCongested(frame);
  }
  entry.queue_drains = starts + entry.fault.rate.TimeFor(frame.size());
  verdict.delay += entry.queue_drains - now;
}

}  // namespace mrc::fabric
