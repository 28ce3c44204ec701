#include "ctl/burnin/participant.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <tuple>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ctl/map/map_json.h"
#include "session.h"

namespace mrc::ctl::burnin {
namespace {

// Orders. The last two are followed by the rounds, and by any cause of failure.
constexpr char kOpenOrder[] = "open";
constexpr char kTrafficOrder[] = "traffic";
constexpr char kProbeOrder[] = "probe ";
constexpr char kEndOrder[] = "end ";

// Between two looks at the other ranks.
constexpr int kRoundsBetweenPolls = 64;

absl::Status OutOfStep() {
  return Error(EPROTO, "the ranks do not understand each other; run ",
               MRC_VERSION, " everywhere");
}

std::string Introduce(const Host& host) {
  return absl::StrJoin(
      std::tuple(host.device, host.link, host.address, host.number, host.planes,
                 host.engines, host.can_probe),
      "\n");
}

absl::StatusOr<Host> ReadIntroduction(const std::string& text) {
  const std::vector<std::string> lines = absl::StrSplit(text, '\n');
  if (lines.size() != 7) return OutOfStep();
  Host host = {.device = lines[0], .link = lines[1], .address = lines[2]};
  if (!absl::SimpleAtoi(lines[3], &host.number) ||
      !absl::SimpleAtoi(lines[4], &host.planes) ||
      !absl::SimpleAtoi(lines[5], &host.engines) ||
      !absl::SimpleAtob(lines[6], &host.can_probe)) {
    return OutOfStep();
  }
  return host;
}

}  // namespace

absl::StatusOr<Host> Participant::OpenDevice() {
  const DeviceConfig& config = selection_.device();
  auto device = perf::Device::Open(library_, choice_, "");
  if (!device.ok()) return device.status();
  device_ = *std::move(device);
  const auto address = std::bit_cast<IpAddress>(device_->gid());
  const Host host = {
      .device = config.name,
      .link = NameOf(config.link),
      .address = address.ToString(),
      .number = selection_.plan().HostOf(address),
      .planes = selection_.plan().planes,
      .engines = config.engines,
      .can_probe = config.transport.entropy == fabric::EntropyMode::kSrv6};
  if (!host.can_probe) return host;
  auto origin = OpenProbeOrigin(selection_, config.link == LinkKind::kLocal
                                                ? std::optional(host.number)
                                                : std::nullopt);
  if (!origin.ok()) return origin.status();
  mapper_.emplace(*std::move(origin));
  return host;
}

absl::StatusOr<std::vector<Host>> Participant::Open() {
  const auto hellos = group_.AwaitHellos();
  if (!hellos.ok()) return hellos.status();
  const absl::StatusOr<Host> own = OpenDevice();
  if (!own.ok()) return own.status();
  group_.SendToAll(perf::Parcel{kOpenOrder});
  const auto others = group_.Collect<perf::Parcel>();
  if (!others.ok()) return others.status();

  std::vector<Host> hosts = {*own};
  for (const perf::Parcel& parcel : *others) {
    const absl::StatusOr<Host> host = ReadIntroduction(parcel.text);
    if (!host.ok()) return host.status();
    if (host->planes != own->planes) {
      return Error(EINVAL, group_.NameOf(static_cast<perf::Rank>(hosts.size())),
                   " has ", host->planes, " planes, and ", group_.NameOf(0),
                   " has ", own->planes, "; configure them alike");
    }
    hosts.push_back(*host);
  }
  for (size_t rank = 0; rank < hosts.size(); ++rank)
    hosts[rank].name = (*hellos)[rank].host;
  return hosts;
}

absl::Status Participant::TakePart(perf::Results& results) {
  perf::TextReport silent;
  const perf::Options options;
  results.role = perf::Role::kRank;
  results.status = perf::RunSession(
      {options, library_, group_, silent, results, device_.get()});
  if (results.status.ok()) return results.status;
  // What fails before any message is sent would only fail again.
  if (group_.is_hub() && results.rows.empty()) return results.status;
  return group_.Recover();
}

absl::Status Participant::RunTraffic(const perf::Parameters& test,
                                     perf::Results& results) {
  if (absl::Status status = test.Check(); !status.ok()) return status;
  results.test = test;
  group_.SendToAll(perf::Parcel{kTrafficOrder});
  return TakePart(results);
}

absl::StatusOr<Survey> Participant::ProbeOwnLinks(int rounds) {
  Survey survey;
  for (; mapper_ && rounds > 0; rounds -= kRoundsBetweenPolls) {
    if (absl::Status status = group_.Poll(); !status.ok()) return status;
    const absl::StatusOr<Survey> part =
        mapper_->Probe(std::min(rounds, kRoundsBetweenPolls));
    if (!part.ok()) return part.status();
    survey += *part;
  }
  return survey;
}

absl::StatusOr<Survey> Participant::Probe(int rounds) {
  group_.SendToAll(perf::Parcel{absl::StrCat(kProbeOrder, rounds)});
  absl::StatusOr<Survey> all = ProbeOwnLinks(rounds);
  if (!all.ok()) return all;
  const auto others = group_.Collect<perf::Parcel>();
  if (!others.ok()) return others.status();
  for (const perf::Parcel& parcel : *others) {
    const absl::StatusOr<Survey> survey = FromJson(parcel.text);
    if (!survey.ok()) return survey.status();
    // Ranks of one host probe the same loops at once. Adding them up would take
    // one's outage for the other's recovery.
    all->insert(survey->begin(), survey->end());
  }
  return all;
}

void Participant::Dismiss(const absl::Status& verdict) {
  group_.SendToAll(perf::Parcel{absl::StrCat(kEndOrder, verdict.message())});
}

absl::Status Participant::Obey(const std::string& order) {
  if (device_ == nullptr) {
    const absl::StatusOr<Host> own =
        order == kOpenOrder ? OpenDevice() : OutOfStep();
    if (own.ok()) group_.SendToAll(perf::Parcel{Introduce(*own)});
    return own.status();
  }
  if (order == kTrafficOrder) {
    perf::Results results;
    return TakePart(results);
  }
  absl::string_view rest = order;
  int rounds = 0;
  if (!absl::ConsumePrefix(&rest, kProbeOrder) ||
      !absl::SimpleAtoi(rest, &rounds))
    return OutOfStep();
  const absl::StatusOr<Survey> survey = ProbeOwnLinks(rounds);
  if (survey.ok()) group_.SendToAll(perf::Parcel{ToJson(*survey)});
  return survey.status();
}

absl::Status Participant::Follow(absl::Status& verdict) {
  while (true) {
    const auto orders = group_.Collect<perf::Parcel>();
    if (!orders.ok()) return orders.status();
    const std::string& order = orders->front().text;
    if (absl::string_view cause = order;
        absl::ConsumePrefix(&cause, kEndOrder)) {
      verdict = cause.empty() ? absl::OkStatus() : Error(EIO, cause);
      return absl::OkStatus();
    }
    if (absl::Status status = Obey(order); !status.ok()) return status;
  }
}

}  // namespace mrc::ctl::burnin
