#include "ctl/map/diagnosis.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "absl/functional/function_ref.h"
#include "absl/strings/str_format.h"
#include "ctl/map/blame.h"

namespace mrc::ctl {
namespace {

// Rates that a healthy fabric may show.
constexpr double kUsualLoss = 1e-5;
constexpr double kUsualCorruption = 1e-9;
// The accepted chance that mere loss looks like an outage.
constexpr double kFalseOutage = 1e-6;
constexpr uint64_t kEnoughProbes = 16;
// A loop is slow above twice its host's usual RTT plus this.
constexpr Duration kSlowMargin = 50us;

// What one loop shows, taken alone.
struct Reading {
  const Loop& loop;
  const LoopCounts& counts;
  bool miswired = false;
  bool dead = false;
  bool flapping = false;
  bool small_mtu = false;

  bool steady() const {
    return !miswired && !dead && !flapping && counts.sent != 0;
  }
};

// Whether its longest silence is more than its loss at other times explains.
bool HadOutage(const LoopCounts& counts) {
  const uint64_t small_lost =
      counts.lost - counts.lost_in_outages - counts.full_lost;
  const double rounds = counts.full_sent + 2.0;
  const double both_lost =
      (small_lost + 1.0) / rounds * (counts.full_lost + 1.0) / rounds;
  return counts.longest_outage != 0 &&
         std::pow(both_lost, counts.longest_outage) * counts.sent <
             kFalseOutage;
}

Reading ReadingOf(const Loop& loop, const LoopCounts& counts,
                  const Survey& survey) {
  Reading reading{loop, counts};
  const auto port = survey.find({loop.host, loop.plane, Loop::kNoT1, loop.t0});
  reading.miswired = port != survey.end() &&
                     port->second.leads_to_plane != LoopCounts::kNoPlane;
  if (reading.miswired) return reading;
  if (HadOutage(counts))
    (counts.recoveries == 0 ? reading.dead : reading.flapping) = true;
  reading.small_mtu =
      counts.full_sent >= kEnoughProbes && counts.full_lost == counts.full_sent;
  return reading;
}

Symptom SymptomOf(bool present, bool absent) {
  return present  ? Symptom::kPresent
         : absent ? Symptom::kAbsent
                  : Symptom::kUnknown;
}

class Diagnosis {
 public:
  explicit Diagnosis(const Survey& survey) {
    for (const auto& [loop, counts] : survey)
      readings_.push_back(ReadingOf(loop, counts, survey));
    ListSuspects();
  }

  std::vector<Finding> Run() {
    FindMiswired();
    FindOutages();
    FindSmallMtu();
    FindSlow();
    FindLossy(FindCorrupting());
    return std::move(findings_);
  }

 private:
  // From the smallest kind of part to the largest.
  void ListSuspects() {
    std::map<std::pair<int, std::string>, std::vector<size_t>> parts;
    for (size_t i = 0; i < readings_.size(); ++i) {
      const Loop& loop = readings_[i].loop;
      const auto add = [&](int rank, const fabric::Part& part) {
        parts[{rank, part.Name()}].push_back(i);
      };
      if (loop.t1 != Loop::kNoT1) {
        add(0, loop.Link());
        add(2, {.plane = loop.plane, .t1 = loop.t1});
      }
      add(1, {.plane = loop.plane, .host = loop.host});
      add(3, {.plane = loop.plane, .t0 = loop.t0});
      add(4, {.plane = loop.plane});
      add(5, {});
    }
    for (auto& [key, loops] : parts) {
      names_.push_back(key.second);
      suspects_.push_back(std::move(loops));
    }
  }

  void Report(const Blame& blame, const char* kind, std::string detail) {
    Finding& finding = findings_.emplace_back(
        Finding{names_[blame.suspect], kind, {}, std::move(detail)});
    for (const size_t other : blame.alternatives)
      finding.alternatives.push_back(names_[other]);
  }

  // `describe` is given a loop of each culprit that has the symptom.
  void Find(const char* kind,
            absl::FunctionRef<Symptom(const Reading&)> symptom,
            absl::FunctionRef<std::string(const Reading&)> describe) {
    std::vector<Symptom> symptoms;
    for (const Reading& reading : readings_)
      symptoms.push_back(symptom(reading));
    for (const Blame& blame : BlameSymptoms(suspects_, symptoms)) {
      const auto ill = std::ranges::find_if(
          suspects_[blame.suspect],
          [&](size_t i) { return symptoms[i] == Symptom::kPresent; });
      Report(blame, kind, describe(readings_[*ill]));
    }
  }

  void FindMiswired() {
    for (const Reading& one : readings_) {
      if (!one.miswired || one.loop.t1 != Loop::kNoT1) continue;
      findings_.push_back({one.loop.LinkName(),
                           "miswired",
                           {},
                           absl::StrCat("its cable leads to plane",
                                        one.counts.leads_to_plane)});
    }
  }

  void FindOutages() {
    Find(
        "dead",
        [](const Reading& one) {
          return SymptomOf(one.dead, one.flapping || one.steady());
        },
        [](const Reading& one) {
          return one.counts.no_carrier ? "no carrier" : "nothing returns";
        });
    Find(
        "flapping",
        [](const Reading& one) {
          return SymptomOf(one.flapping,
                           one.steady() && one.counts.longest_outage == 0);
        },
        [](const Reading& one) {
          return absl::StrCat("went down and came back ", one.counts.recoveries,
                              one.counts.recoveries == 1 ? " time" : " times");
        });
  }

  void FindSmallMtu() {
    Find(
        "small_mtu",
        [](const Reading& one) {
          return SymptomOf(one.small_mtu,
                           one.counts.full_lost < one.counts.full_sent);
        },
        [](const Reading& /*one*/) {
          return "small packets return, and full-sized ones do not";
        });
  }

  // By the least RTT, which a busy host does not raise.
  void FindSlow() {
    const auto timed = [](const Reading& one) {
      return one.counts.full_sent >= one.counts.full_lost + kEnoughProbes;
    };
    std::map<int, std::vector<Duration>> by_host;
    for (const Reading& one : readings_) {
      if (timed(one)) by_host[one.loop.host].push_back(one.counts.least_rtt);
    }
    std::map<int, Duration> usual;
    for (auto& [host, rtts] : by_host) {
      std::ranges::sort(rtts);
      usual[host] = rtts[rtts.size() / 4];
    }
    Find(
        "slow",
        [&](const Reading& one) {
          if (!timed(one)) return Symptom::kUnknown;
          const Duration excess = one.counts.least_rtt - usual[one.loop.host];
          const Duration limit = usual[one.loop.host] + kSlowMargin;
          return SymptomOf(excess > limit, excess < limit / 2);
        },
        [&](const Reading& one) {
          return absl::StrCat("a round trip takes ", one.counts.least_rtt / 1us,
                              " us, against ", usual[one.loop.host] / 1us,
                              " us elsewhere");
        });
  }

  // Returns each loop's rate of corruption.
  std::vector<double> FindCorrupting() {
    std::vector<Trials> loops;
    for (const Reading& one : readings_) {
      loops.push_back({static_cast<double>(one.counts.corrupt),
                       static_cast<double>(one.counts.sent - one.counts.lost),
                       kUsualCorruption});
    }
    std::vector<double> rates(loops.size());
    for (const Blame& blame : BlameRates(suspects_, loops)) {
      Report(
          blame, "corrupting",
          absl::StrFormat("%.2g%% of probes fail the ICRC", 100 * blame.rate));
      for (const size_t i : suspects_[blame.suspect]) rates[i] += blame.rate;
    }
    return rates;
  }

  // A packet whose headers are corrupted is lost, so corruption explains some
  // loss.
  void FindLossy(const std::vector<double>& corruption) {
    std::vector<Trials> loops;
    for (const Reading& one : readings_) {
      Trials& loop = loops.emplace_back(
          Trials{.background = kUsualLoss + corruption[loops.size()]});
      if (!one.steady()) continue;
      loop.events = static_cast<double>(
          one.counts.lost - (one.small_mtu ? one.counts.full_lost : 0));
      loop.trials = static_cast<double>(
          one.counts.sent - (one.small_mtu ? one.counts.full_sent : 0));
    }
    for (const Blame& blame : BlameRates(suspects_, loops)) {
      Report(blame, "lossy",
             absl::StrFormat("%.2g%% of probes are lost", 100 * blame.rate));
    }
  }

  std::vector<Reading> readings_;
  Suspects suspects_;
  std::vector<std::string> names_;
  std::vector<Finding> findings_;
};

}  // namespace

std::vector<Finding> Diagnose(const Survey& survey) {
  return Diagnosis(survey).Run();
}

}  // namespace mrc::ctl
