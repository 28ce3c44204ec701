// mrc_ctl map

#include <algorithm>
#include <deque>
#include <fstream>
#include <sstream>

#include "absl/strings/str_format.h"
#include "ctl/commands.h"
#include "ctl/denials.h"
#include "ctl/interrupt.h"
#include "ctl/map/history.h"
#include "ctl/map/map_json.h"
#include "ctl/map/mapper.h"

namespace mrc::ctl {
namespace {

// While watching, a fault lasts until it has left this many surveys. That finds
// rarer loss, and keeps a flapping link denied.
constexpr size_t kSurveysJudged = 5;
constexpr int kRoundsInStep = 64;

struct MapOptions {
  explicit MapOptions(Arguments& arguments)
      : watch(arguments.Flag("--watch")),
        deny(arguments.Flag("--deny")),
        history(arguments.Flag("--history")),
        forget(arguments.Flag("--forget")),
        duration(arguments.Time("--duration", 1ms, 86400s).value_or(1s)),
        period(arguments.Time("--interval", 100us, 100ms)
                   .value_or(Mapper::kDefaultPeriod)),
        merge(arguments.Texts("--merge")) {}

  bool watch;
  bool deny;
  bool history;
  bool forget;
  Duration duration;
  Duration period;
  std::vector<std::string> merge;
};

absl::Status PrintMap(Arguments& arguments, const Survey& survey,
                      const std::vector<Finding>& findings) {
  uint64_t sent = 0;
  for (const auto& [loop, counts] : survey) sent += counts.sent;
  Table faults{"faults",
               {},
               absl::StrFormat("No fault in %d probes of %d loops.", sent,
                               survey.size())};
  for (const Finding& finding : findings) faults.rows.push_back(RowOf(finding));
  absl::Status status = Print(arguments, {faults, LinksOf(survey)});
  const auto unsure = [](const Finding& finding) {
    return !finding.alternatives.empty();
  };
  if (!arguments.json() && std::ranges::any_of(findings, unsure)) {
    status.Update(
        PrintText("\nThe probes cannot tell a target from those under OR. Add "
                  "other hosts' maps with --merge, or probe for longer.\n"));
  }
  return status;
}

absl::Status PrintHistory(Arguments& arguments, const Selection& selection) {
  const absl::StatusOr<History> history =
      History::Load(selection.controller.folder());
  if (!history.ok()) return history.status();
  Table faults{"faults", {}, "No fault has been seen."};
  for (const auto& [target, fault] : history->faults) {
    Row& row = faults.rows.emplace_back(RowOf(fault.finding));
    row.insert(row.begin() + 2, {{"first_seen", TimeText(fault.first_seen_ns)},
                                 {"last_seen", TimeText(fault.last_seen_ns)}});
  }
  Table harmed{"harmed"};
  for (const auto& [loop, counts] : history->totals) {
    if (counts.lost + counts.corrupt == 0) continue;
    harmed.rows.push_back({{"link", loop.LinkName()},
                           {"host", int64_t{loop.host}},
                           {"sent", counts.sent},
                           {"lost", counts.lost},
                           {"corrupt", counts.corrupt}});
  }
  return Print(arguments,
               {faults, arguments.json() ? LinksOf(history->totals) : harmed});
}

absl::StatusOr<Survey> ReadMaps(const std::vector<std::string>& paths) {
  Survey all;
  for (const std::string& path : paths) {
    const std::ifstream file(path);
    if (!file) return SystemError("cannot read " + path);
    std::ostringstream text;
    text << file.rdbuf();
    const absl::StatusOr<Survey> survey = FromJson(text.str());
    if (!survey.ok())
      return Error(EINVAL, path, ": ", survey.status().message());
    all += *survey;
  }
  return all;
}

// The hosts take turns, so that they do not delay each other's probes.
absl::StatusOr<Survey> TakeSurvey(std::vector<Mapper>& mappers,
                                  const MapOptions& options) {
  const SteadyClock clock;
  Survey survey;
  for (Mapper& mapper : mappers) {
    const Instant end = clock.Now() + options.duration;
    do {
      const Duration left = end - clock.Now();
      ShowProgress(absl::StrFormat("Probing, %.0f s to go", left / 1ms / 1e3));
      const absl::StatusOr<Survey> step =
          mapper.Probe(static_cast<int>(std::clamp<int64_t>(
              left / options.period, Mapper::kLeastRounds, kRoundsInStep)));
      ShowProgress("");
      if (!step.ok()) return step.status();
      survey += *step;
    } while (clock.Now() < end && !Interrupted());
  }
  return survey;
}

// Makes map's denials those of `findings`, and leaves an operator's alone.
absl::Status DenyFound(const Selection& selection,
                       const std::vector<Finding>& findings) {
  return selection.controller.Change([&](control::Policy& policy) {
    std::erase_if(policy.denials,
                  [](const control::Denial& denial) { return denial.by_map; });
    for (const Finding& finding : findings) {
      const auto target = ParseTarget(finding.target, selection.plan());
      const absl::Status status =
          target.ok() ? AddDenial(policy, {*target, {}, true}, selection)
                      : target.status();
      if (!status.ok())
        absl::FPrintF(stderr, "mrc_ctl: not denying %s: %s\n", finding.target,
                      status.message());
    }
    return absl::OkStatus();
  });
}

bool SameFaults(const std::vector<Finding>& a, const std::vector<Finding>& b) {
  return std::ranges::equal(a, b, [](const Finding& x, const Finding& y) {
    return x.target == y.target && x.kind == y.kind;
  });
}

absl::Status KeepMapping(Arguments& arguments, const Selection& selection,
                         const MapOptions& options,
                         std::vector<Mapper>& mappers, const Survey& others) {
  std::deque<Survey> recent;
  std::optional<std::vector<Finding>> shown;
  do {
    const absl::StatusOr<Survey> survey = TakeSurvey(mappers, options);
    if (!survey.ok()) return survey.status();
    recent.push_back(*survey);
    if (recent.size() > kSurveysJudged) recent.pop_front();
    Survey judged = others;
    for (const Survey& one : recent) judged += one;
    const std::vector<Finding> findings = Diagnose(judged);

    absl::Status status =
        History::Add(selection.controller.folder(), *survey, findings);
    if (!shown || !SameFaults(*shown, findings)) {
      if (options.deny) status.Update(DenyFound(selection, findings));
      if (options.watch && !arguments.json())
        status.Update(
            PrintText((shown ? "\n" : "") + TimeText(UnixTimeNow()) + "\n"));
      status.Update(PrintMap(arguments, judged, findings));
      shown = findings;
    }
    if (!status.ok()) return status;
  } while (options.watch && !Interrupted());
  return absl::OkStatus();
}

}  // namespace

absl::Status RunMap(Arguments& arguments) {
  MapOptions options(arguments);
  // So that a shell's pattern can follow --merge.
  if (!options.merge.empty()) {
    for (std::string& path : arguments.Rest())
      options.merge.push_back(std::move(path));
  }
  if (absl::Status status = arguments.Finish(); !status.ok()) return status;
  const bool judges = options.watch || options.deny || !options.merge.empty();
  if (int{options.history} + int{options.forget} + int{judges} > 1) {
    return WrongCall(
        "--history and --forget go neither together nor with --watch, --deny "
        "or --merge");
  }
  const std::vector<int>& hosts = arguments.hosts();
  const auto selection =
      Selection::Open(arguments.device(),
                      hosts.empty() ? std::nullopt : std::optional(hosts[0]));
  if (!selection.ok()) return selection.status();
  if (options.deny && hosts.size() > 1)
    return WrongCall("--deny takes one --host");
  if (options.history) return PrintHistory(arguments, *selection);
  if (options.forget) {
    const absl::Status status = History::Clear(selection->controller.folder());
    return status.ok() ? Print(arguments, {}) : status;
  }
  const absl::StatusOr<Survey> others = ReadMaps(options.merge);
  if (!others.ok()) return others.status();
  // A machine outside the fabric has the emulated one, whose healthy links
  // would clear the real ones.
  if (!options.merge.empty() && selection->device().link == LinkKind::kLocal &&
      hosts.empty() && !selection->environment.host) {
    if (options.watch || options.deny)
      return WrongCall(
          "on the local link, --merge needs --host to watch or deny");
    return PrintMap(arguments, *others, Diagnose(*others));
  }

  CatchInterrupts();
  std::vector<Mapper> mappers;
  for (size_t i = 0; i < std::max<size_t>(hosts.size(), 1); ++i) {
    auto origin = OpenProbeOrigin(
        *selection, hosts.empty() ? std::nullopt : std::optional(hosts[i]));
    if (!origin.ok()) return origin.status();
    mappers.emplace_back(*std::move(origin), options.period);
  }
  return KeepMapping(arguments, *selection, options, mappers, *others);
}

}  // namespace mrc::ctl
