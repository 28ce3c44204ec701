// mrc_ctl probe

#include <algorithm>

#include "ctl/commands.h"
#include "ctl/probe_origin.h"
#include "ctl/report.h"
#include "path/ev_set.h"

namespace mrc::ctl {
namespace {

struct Tally {
  void Add(const control::ProbeResult& result) {
    ++sent;
    if (result.outcome != control::ProbeResult::Outcome::kAnswered) return;
    ++answered;
    least = std::min(least, result.rtt);
    most = std::max(most, result.rtt);
  }
  Row After(Row row) const {
    const auto microseconds = [&](Duration time) {
      return answered == 0 ? Cell()
                           : Cell(static_cast<double>(time / 100ns) / 10);
    };
    row.insert(row.end(), {{"sent", sent},
                           {"answered", answered},
                           {"least_rtt_us", microseconds(least)},
                           {"most_rtt_us", microseconds(most)}});
    return row;
  }

  uint64_t sent = 0;
  uint64_t answered = 0;
  Duration least = Duration::max();
  Duration most{};
};

}  // namespace

absl::Status RunProbe(Arguments& arguments) {
  control::ProbePlan plan{
      .rounds = 1,
      .period = 1ms,
      .timeout = arguments.Time("--timeout", 1ms, 10s).value_or(200ms)};
  const int64_t count = arguments.Number("--count", 1, 1000).value_or(5);
  const std::vector<std::string> words = arguments.Rest();
  const absl::StatusOr<Selection> selection = Selection::Open(arguments);
  if (!selection.ok()) return selection.status();
  if (words.size() != 1)
    return WrongCall("expected one peer: its address, or a host such as host1");
  const absl::StatusOr<ProbeOrigin> origin = OpenProbeOrigin(*selection);
  if (!origin.ok()) return origin.status();
  const TransportSettings& settings = origin->settings;
  const absl::StatusOr<IpAddress> peer =
      ParsePeer(words[0], settings.plan, origin->address);
  if (!peer.ok()) return peer.status();
  if (selection->device().link == LinkKind::kLocal &&
      *peer == origin->address && !selection->controller.host()) {
    return Error(
        EHOSTUNREACH, "no process is ", words[0],
        " of the local fabric; `mrc_ctl devices` lists those that are");
  }

  const EvSet evs(settings.plan, settings.entropy, origin->address, *peer);
  const size_t plane_count = evs.planes();
  for (int slot = 0; slot < evs.slots(); ++slot) {
    for (const PlaneId plane : PlaneSet::FirstN(evs.planes())) {
      plan.probes.push_back({control::Probe::Kind::kEvProbe, settings.entropy,
                             settings.dscp.no_trim, 0, *peer,
                             evs.At({plane, static_cast<uint16_t>(slot)})});
    }
  }
  std::vector<Tally> paths(plan.probes.size());
  std::vector<Tally> planes(plane_count);
  // As many rounds as the 16 bits of a response can number, on the largest
  // fabric.
  constexpr int64_t kRoundsInBatch = 16;
  for (int64_t left = count; left > 0; left -= plan.rounds) {
    plan.rounds = std::min(left, kRoundsInBatch);
    const absl::StatusOr<control::ProbeResults> results = origin->send(plan);
    if (!results.ok()) return results.status();
    for (size_t i = 0; i < results->size(); ++i) {
      paths[i % paths.size()].Add((*results)[i]);
      planes[i % plane_count].Add((*results)[i]);
    }
  }

  Table by_plane{"planes"};
  for (const Tally& plane : planes)
    by_plane.rows.push_back(
        plane.After({{"plane", uint64_t{by_plane.rows.size()}}}));
  Table by_path{"paths"};
  for (size_t i = 0; i < paths.size(); ++i) {
    // The text has only the paths that are worse than their plane shows.
    if (arguments.json() || (paths[i].answered < paths[i].sent &&
                             planes[i % plane_count].answered != 0)) {
      by_path.rows.push_back(
          paths[i].After({{"plane", uint64_t{i % plane_count}},
                          {"path", uint64_t{i / plane_count}}}));
    }
  }
  const bool heard = std::ranges::any_of(planes, &Tally::answered);
  return Print(
      arguments, {by_plane, by_path},
      heard
          ? absl::OkStatus()
          : Error(
                ETIMEDOUT, peer->ToString(),
                " does not answer; a process there must have its device open"));
}

}  // namespace mrc::ctl
