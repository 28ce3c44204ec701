#include "ctl/burnin/lane.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "fabric/part.h"

namespace mrc::ctl::burnin {
namespace {

Lane::Sample Slower(Lane::Sample one, Lane::Sample other) {
  return other.gbps < one.gbps ? other : one;
}

}  // namespace

Figures& Figures::operator+=(const Figures& other) {
  bytes += other.bytes;
  seconds += other.seconds;
  packets += other.packets;
  lost_packets += other.lost_packets;
  latency_steps += other.latency_steps;
  sum_of_medians_us += other.sum_of_medians_us;
  highest_p99_us = std::max(highest_p99_us, other.highest_p99_us);
  return *this;
}

std::optional<double> Figures::Gbps() const {
  if (seconds == 0) return std::nullopt;
  return bytes * 8e-9 / seconds;
}

std::optional<double> Figures::LostPercent() const {
  if (packets == 0) return std::nullopt;
  return 100 * static_cast<double>(lost_packets) / static_cast<double>(packets);
}

std::optional<double> Figures::LatencyUs() const {
  if (latency_steps == 0) return std::nullopt;
  return sum_of_medians_us / static_cast<double>(latency_steps);
}

std::string Lane::Name() const { return fabric::Part{plane}.Name(); }

Figures Lane::Total() const {
  Figures total;
  for (const Figures& host : hosts) total += host;
  return total;
}

Figures Lane::AddStream(const perf::Results& step, double end_seconds) {
  const perf::Row& row = step.rows.front();
  std::vector<Figures> added(hosts.size());
  for (const perf::Flow& flow : row.flows) {
    Figures& sender = added[flow.from];
    sender.bytes += static_cast<double>(flow.tally.messages) * row.size;
    sender.seconds = std::max(sender.seconds, flow.tally.seconds);
  }
  Figures total;
  for (size_t rank = 0; rank < hosts.size(); ++rank) {
    for (const perf::PlaneState& used : step.ranks[rank].network.planes) {
      added[rank].packets += used.tx_packets;
      added[rank].lost_packets += used.lost_packets;
    }
    hosts[rank] += added[rank];
    total += added[rank];
  }
  verified_bytes += row.tally.verified_bytes;
  longest_stall_us = std::max(longest_stall_us, row.tally.longest_stall_us);
  AddSample({end_seconds, total.Gbps().value_or(0)});
  return total;
}

void Lane::AddPingPong(const perf::Results& step) {
  const perf::Row& row = step.rows.front();
  for (const perf::Flow& flow : row.flows) {
    if (flow.tally.messages == 0) continue;
    const Figures added = {.latency_steps = 1,
                           .sum_of_medians_us = flow.tally.latency.median,
                           .highest_p99_us = flow.tally.latency.p99};
    hosts[flow.from] += added;
    hosts[flow.to] += added;
  }
  verified_bytes += row.tally.verified_bytes;
  longest_stall_us = std::max(longest_stall_us, row.tally.longest_stall_us);
}

void Lane::AddSample(Sample sample) {
  if (streams_++ % steps_per_sample_ != 0) {
    history.back() = Slower(history.back(), sample);
    return;
  }
  if (history.size() == kMaxSamples) {
    for (size_t i = 0; i < kMaxSamples / 2; ++i) {
      history[i] = Slower(history[2 * i], history[2 * i + 1]);
    }
    history.resize(kMaxSamples / 2);
    steps_per_sample_ *= 2;
  }
  history.push_back(sample);
}

}  // namespace mrc::ctl::burnin
