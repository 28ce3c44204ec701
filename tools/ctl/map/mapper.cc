#include "ctl/map/mapper.h"

#include <algorithm>
#include <utility>

namespace mrc::ctl {
namespace {

using control::ProbeResult;
using LoopKind = control::Probe::Kind;
using LoopOutcome = ProbeResult::Outcome;

// A link that is slower counts as dead.
constexpr Duration kLoopTimeout = 100ms;
constexpr int kRoundsAtOnce = 64;
constexpr int kCrossingRounds = 4;

bool CameBack(const ProbeResult& result) {
  return result.outcome >= LoopOutcome::kCorrupt;
}

void CountRound(const ProbeResult& small, const ProbeResult& full,
                uint64_t& silent, LoopCounts& counts) {
  if (small.outcome == LoopOutcome::kNotSent ||
      full.outcome == LoopOutcome::kNotSent)
    return;
  counts.no_carrier = full.outcome == LoopOutcome::kNoCarrier;
  if (!CameBack(small) && !CameBack(full)) {
    if (++silent < LoopCounts::kOutageRounds) return;
    const uint64_t probes =
        2 * (silent == LoopCounts::kOutageRounds ? silent : 1);
    counts.sent += probes;
    counts.lost += probes;
    counts.lost_in_outages += probes;
    counts.longest_outage = std::max(counts.longest_outage, silent);
    counts.down = true;
    return;
  }
  const bool recovers = silent >= LoopCounts::kOutageRounds;
  const uint64_t held = recovers ? 0 : silent;
  if (recovers) {
    ++counts.recoveries;
    counts.longest_outage = std::max(counts.longest_outage, silent);
  }
  silent = 0;
  counts.down = false;
  counts.sent += 2 * (held + 1);
  counts.lost += 2 * held + !CameBack(small) + !CameBack(full);
  counts.full_sent += held + 1;
  counts.full_lost += held + !CameBack(full);
  counts.corrupt += int{small.outcome == LoopOutcome::kCorrupt} +
                    int{full.outcome == LoopOutcome::kCorrupt};
  if (CameBack(full)) counts.least_rtt = std::min(counts.least_rtt, full.rtt);
}

}  // namespace

Mapper::Mapper(ProbeOrigin origin, Duration period)
    : origin_(std::move(origin)),
      plan_{.period = period, .timeout = kLoopTimeout} {
  const fabric::AddressPlan& fabric = origin_.settings.plan;
  const int host = origin_.host();
  for (int t1 = Loop::kNoT1; t1 < fabric.t1_per_plane; ++t1) {
    for (int plane = 0; plane < fabric.planes; ++plane) {
      const Loop loop{host, plane, t1, fabric.T0Of(host)};
      tracks_.push_back({loop});
      plan_.probes.push_back(ProbeOf(loop, plane, LoopKind::kSmallLoop));
      plan_.probes.push_back(ProbeOf(loop, plane, LoopKind::kFullLoop));
    }
  }
}

control::Probe Mapper::ProbeOf(const Loop& loop, int port,
                               LoopKind kind) const {
  constexpr uint16_t kLabel = 0xC000;
  const fabric::Route route{
      PlaneId(loop.plane), loop.host, loop.t0, loop.t1, loop.t0, loop.host};
  return {.kind = kind,
          .mode = fabric::EntropyMode::kSrv6,
          .dscp = origin_.settings.dscp.no_trim,
          .ev = {PlaneId(port), kLabel, kLabel,
                 origin_.settings.plan.Usids(route)}};
}

absl::StatusOr<Survey> Mapper::Probe(int rounds) {
  if (origin_.settings.entropy != fabric::EntropyMode::kSrv6) {
    return Error(EOPNOTSUPP,
                 "only SRv6 can route a packet back to its sender, and this "
                 "device does not use it; "
                 "`mrc_ctl probe PEER` tests the paths to a peer");
  }
  std::vector<LoopCounts> counts(tracks_.size());
  for (; rounds > 0; rounds -= kRoundsAtOnce) {
    plan_.rounds = std::min(rounds, kRoundsAtOnce);
    const absl::StatusOr<control::ProbeResults> results = origin_.send(plan_);
    if (!results.ok()) return results.status();
    for (size_t i = 0; i < results->size(); i += 2) {
      const size_t track = i / 2 % tracks_.size();
      CountRound((*results)[i], (*results)[i + 1], tracks_[track].silent_rounds,
                 counts[track]);
    }
  }
  Survey survey;
  for (size_t i = 0; i < tracks_.size(); ++i)
    survey[tracks_[i].loop] = counts[i];
  if (absl::Status status = FindCrossedPorts(survey); !status.ok())
    return status;
  return survey;
}

// A switch forwards only its own plane's uSIDs, so a port that has carrier and
// is dead is tried with those of every other plane.
absl::Status Mapper::FindCrossedPorts(Survey& survey) const {
  control::ProbePlan plan{.rounds = kCrossingRounds,
                          .period = plan_.period,
                          .timeout = kLoopTimeout};
  std::vector<std::pair<LoopCounts*, int>> guesses;
  for (auto& [loop, counts] : survey) {
    if (loop.t1 != Loop::kNoT1 || !counts.down || counts.no_carrier) continue;
    for (Loop other{loop.host, 0, loop.t1, loop.t0};
         other.plane < origin_.settings.plan.planes; ++other.plane) {
      if (other.plane == loop.plane) continue;
      plan.probes.push_back(ProbeOf(other, loop.plane, LoopKind::kSmallLoop));
      guesses.emplace_back(&counts, other.plane);
    }
  }
  if (guesses.empty()) return absl::OkStatus();
  const absl::StatusOr<control::ProbeResults> results = origin_.send(plan);
  for (size_t i = 0; results.ok() && i < results->size(); ++i) {
    const auto [counts, plane] = guesses[i % guesses.size()];
    if (CameBack((*results)[i])) counts->leads_to_plane = plane;
  }
  return results.status();
}

}  // namespace mrc::ctl
