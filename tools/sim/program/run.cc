#include "sim/program/run.h"

#include <sys/resource.h>

#include <cstring>
#include <ctime>

#include "sim/program/outage_watch.h"
#include "sim/program/scores.h"

namespace mrc::sim {
namespace {

// Beyond this many, every other sample is dropped.
constexpr size_t kMaxSamples = 1024;

std::vector<Sample> RunJob(
    Simulation& sim, Job& job, Duration limit,
    const std::function<void(const Sample&)>& on_sample) {
  const Instant start = sim.now();
  std::vector<Sample> samples(1);
  Duration period = 1us;
  while (!job.done() && samples.back().time < limit) {
    if (samples.size() > kMaxSamples) {
      for (size_t i = 1; 2 * i < samples.size(); ++i)
        samples[i] = samples[2 * i];
      samples.resize(samples.size() / 2 + 1);
      period *= 2;
    }
    const Instant until = start + std::min(samples.back().time + period, limit);
    job.RunUntil(until);
    samples.push_back(
        {sim.now() - start, job.Delivered(false), job.Delivered(true)});
    on_sample(samples.back());
  }
  return samples;
}

std::vector<float> LoadsOf(const Network& network, Hop hop, Duration time) {
  const Topology& topology = network.topology();
  const bool switches = LinkId{hop, {}, 0}.joins_switches();
  std::vector<float> loads;
  for (const PlaneId plane : PlaneSet::FirstN(topology.planes())) {
    for (int lower = 0; lower < (switches ? topology.t0s() : topology.hosts());
         ++lower) {
      for (int t1 = 0; t1 < (switches ? topology.t1s() : 1); ++t1) {
        const LinkId link{hop, plane, lower, t1};
        loads.push_back(static_cast<float>(
            static_cast<double>(network.BytesCarried(link)) /
            topology.RateOf(link).BytesIn(std::max(time, 1ns))));
      }
    }
  }
  return loads;
}

std::vector<NamedCounter> CountersOf(Simulation& sim) {
  std::vector<NamedCounter> totals = {{"packets_sent", 0},
                                      {"retransmits", 0},
                                      {"duplicates", 0},
                                      {"timeouts", 0},
                                      {"probes_sent", 0}};
  std::vector<NamedCounter> counters;
  for (int host = 0; host < sim.config().hosts; ++host) {
    counters.clear();
    sim.host(host).core().engine().reporter().AppendCounters(counters);
    for (NamedCounter& total : totals) {
      for (const NamedCounter& counter : counters) {
        if (std::strcmp(counter.name, total.name) == 0)
          total.value += counter.value;
      }
    }
  }
  const Counters<NetworkCounter>& network = sim.network().counters();
  totals.push_back({"queue_marks", network[NetworkCounter::kQueueMarks]});
  totals.push_back({"queue_trims", network[NetworkCounter::kQueueTrims]});
  totals.push_back({"queue_drops", network[NetworkCounter::kQueueDrops]});
  totals.push_back({"fault_drops", network[NetworkCounter::kFaultDrops]});
  return totals;
}

// Only where they are limited, since these alone differ from run to run.
void AddCosts(std::clock_t began, Result& result) {
  if (result.setup.limits[Figure::kCpuTime]) {
    result.figures[Figure::kCpuTime] =
        1e6 * static_cast<double>(std::clock() - began) / CLOCKS_PER_SEC;
  }
  rusage usage{};
  if (result.setup.limits[Figure::kMemory] &&
      getrusage(RUSAGE_SELF, &usage) == 0) {
    result.figures[Figure::kMemory] =
        1024 * static_cast<double>(usage.ru_maxrss);
  }
}

}  // namespace

absl::StatusOr<Result> Run(const Case& setup,
                           const std::vector<Result>& earlier,
                           const Progress& progress) {
  const std::clock_t began = std::clock();
  const auto faults = fabric::ParseFaults(setup.faults);
  if (!faults.ok()) return faults.status();
  Simulation sim(setup.config);
  if (absl::Status status = sim.SetFaults(setup.faults); !status.ok())
    return status;
  OutageWatch outages(*faults);
  if (!outages.empty()) {
    sim.network().set_tap([&, start = sim.now()](const fabric::Route& route,
                                                 const wire::TxFrame& frame) {
      if (frame.payload_size != 0) outages.OnData(route, sim.now() - start);
      return true;
    });
  }
  const std::vector<Flow> flows = FlowsOf(setup.traffic, setup.config);
  double bytes = 0;
  for (const Flow& flow : flows)
    bytes += flow.background ? 0 : static_cast<double>(flow.Bytes());

  Job job(sim, flows);
  Result result{setup};
  result.samples = RunJob(sim, job, setup.time_limit, [&](const Sample& now) {
    if (progress) progress(now.time, static_cast<double>(now.bytes) / bytes);
  });
  const Duration time = result.samples.back().time;
  result.flows = job.Results();
  result.counters = CountersOf(sim);
  for (int hop = 0; hop < kHops; ++hop)
    result.loads[hop] = LoadsOf(sim.network(), Hop(hop), time);
  if (const auto detour = outages.DetourTime(time))
    result.figures[Figure::kDetourTime] = Microseconds(*detour);
  if (const auto back = outages.ReturnTime(time))
    result.figures[Figure::kReturnTime] = Microseconds(*back);
  Score(*faults, earlier, result);
  AddCosts(began, result);
  return result;
}

}  // namespace mrc::sim
