#include "ctl/burnin/settings.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "cli/values.h"
#include "clock.h"
#include "config/quote.h"
#include "connect/host_name.h"
#include "ctl/report.h"
#include "fabric/quantity.h"

namespace mrc::ctl::burnin {
namespace {

std::optional<double> ReadRunSeconds(const std::string& text) {
  const Duration time = fabric::ParseSeconds(text).value_or(0s);
  if (time < 1s || time > std::chrono::days(30)) return std::nullopt;
  return time / 1.0s;
}

std::optional<double> ReadGbps(const std::string& text) {
  const std::optional<Rate> rate = fabric::ParseRate(text);
  if (!rate) return std::nullopt;
  return rate->BytesIn(1s) * 8e-9;
}

std::optional<double> ReadPercent(const std::string& text) {
  const std::optional<double> share = fabric::ParseShare(text);
  if (!share) return std::nullopt;
  return 100 * *share;
}

// A bare number would be taken for microseconds by some, and seconds by others.
std::optional<double> ReadMicroseconds(const std::string& text) {
  const Duration time = fabric::ParseTime(text).value_or(0s);
  if (time <= 0s || time > 100s) return std::nullopt;
  return perf::ToMicroseconds(time);
}

std::optional<perf::Pattern> ReadPatternName(const std::string& text) {
  const absl::StatusOr<perf::Pattern> pattern = perf::ReadPattern(text);
  if (!pattern.ok()) return std::nullopt;
  return *pattern;
}

std::optional<std::string> ReadFileStem(const std::string& text) {
  absl::string_view stem = text;
  if (!absl::ConsumeSuffix(&stem, ".json")) absl::ConsumeSuffix(&stem, ".html");
  if (stem.empty() || stem.back() == '/') return std::nullopt;
  return std::string(stem);
}

// So that no run replaces the report of another.
std::string StemForNow() {
  const std::string time = TimeText(UnixTimeNow());
  return absl::StrCat("burnin-",
                      absl::StrReplaceAll(time.substr(0, time.find('.')),
                                          {{"-", ""}, {":", ""}}),
                      "Z");
}

// Reads the flags that only rank 0 acts on.
absl::Status ReadTest(Arguments& arguments, Settings& settings) {
  absl::Status status;
  const auto read = [&](const char* flag, auto parse, const char* expected,
                        auto& field) {
    const std::optional<std::string> text = arguments.Text(flag);
    if (!text) return;
    settings.test_flags.push_back(flag);
    if (const auto value = parse(*text)) {
      field = *value;
    } else {
      status.Update(
          WrongCall(flag, " is ", Quote(*text), "; expected ", expected));
    }
  };
  constexpr char kRate[] = "bits per second, such as 100G or 500M";
  constexpr char kShare[] = "a share, such as 0.5%";
  constexpr char kTime[] = "a time of up to 100s, such as 20us or 500ms";
  Thresholds& limit = settings.thresholds;
  read("--duration", ReadRunSeconds, "1s to 30d, such as 90s, 10m or 24h",
       settings.seconds);
  read("--pattern", ReadPatternName, "pairs, ring, incast or all_to_all",
       settings.pattern);
  read("--min-rate", ReadGbps, kRate, limit.min_gbps);
  read("--min-plane-rate", ReadGbps, kRate, limit.min_plane_gbps);
  read("--min-share", ReadPercent, kShare, limit.min_share_percent);
  read("--max-latency", ReadMicroseconds, kTime, limit.max_latency_us);
  read("--max-loss", ReadPercent, kShare, limit.max_loss_percent);
  read("--max-stall", ReadMicroseconds, kTime, limit.max_stall_us);
  read("--report", ReadFileStem, "a file's name, such as reports/rack7",
       settings.report);
  read(
      "--label", [](const std::string& text) { return std::optional(text); },
      "", settings.label);
  return status;
}

absl::Status CheckRole(const Settings& settings) {
  const bool is_server = !settings.job && settings.OwnRank() != 0;
  if (is_server && !settings.test_flags.empty()) {
    return WrongCall(
        settings.test_flags[0],
        " is for the end that chooses the test; "
        "add the other end's host, or --self, or start it with mpirun or srun");
  }
  if (settings.port == 0 && !is_server) {
    return WrongCall(
        "--port 0 is for the end that waits, which shows the port that it "
        "picks");
  }
  const absl::Status status =
      perf::Traffic{settings.pattern, settings.Ranks()}.Check();
  return status.ok() ? status : AsWrongCall(status);
}

}  // namespace

perf::Rank Settings::OwnRank() const {
  if (job) return job->rank;
  return self || !host.empty() ? 0 : 1;
}

absl::StatusOr<Settings> Settings::Read(Arguments& arguments) {
  Settings settings = {.report = StemForNow(),
                       .self = arguments.Flag("--self")};
  if (!settings.self) {
    auto job = perf::FindJob();
    if (!job.ok()) return AsWrongCall(job.status());
    settings.job = *std::move(job);
  }
  if (settings.Ranks() % 2 != 0) settings.pattern = perf::Pattern::kRing;
  absl::Status status = ReadTest(arguments, settings);
  const std::optional<int64_t> port = arguments.Number("--port", 0, UINT16_MAX);
  settings.port = static_cast<uint16_t>(port.value_or(settings.port));
  settings.peer_timeout = arguments.Time("--peer-timeout", 1s, 86400s)
                              .value_or(settings.peer_timeout);

  const std::vector<std::string> words = arguments.Rest();
  status.Update(arguments.Finish());
  if (!words.empty())
    status.Update(AsWrongCall(connect::SplitHost(
        words[0], port.has_value(), settings.host, settings.port)));
  if (words.size() > (settings.self ? 0U : 1U)) {
    status.Update(WrongCall("unexpected ", Quote(words.back()),
                            "; give one host, or --self"));
  }
  if (!arguments.hosts().empty()) {
    status.Update(
        WrongCall("burnin takes no --host; give the other end's host as the "
                  "last argument"));
  }
  status.Update(CheckRole(settings));
  if (!status.ok()) return status;
  return settings;
}

}  // namespace mrc::ctl::burnin
