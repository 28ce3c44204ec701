// mrc_ctl burnin: the ranks meet, and rank 0 reports.

#include <algorithm>
#include <cerrno>
#include <optional>
#include <utility>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "ctl/burnin/report_files.h"
#include "ctl/burnin/schedule.h"
#include "ctl/burnin/tables.h"
#include "ctl/commands.h"
#include "ctl/interrupt.h"
#include "peers/meeting.h"
#include "peers/self_peer.h"

namespace mrc::ctl {
namespace burnin {
namespace {

// Saving a large fabric's report must not take the time meant for testing it.
constexpr Duration kLeastTimeBetweenSaves = 5s;
constexpr int kTestingPerSaving = 20;

// The parts that are mrc_perf's name its flags.
absl::Status InOwnWords(const absl::Status& status) {
  if (status.ok()) return status;
  return Error(ErrnoOf(status),
               absl::StrReplaceAll(status.message(),
                                   {{"--peer_timeout", "--peer-timeout"},
                                    {"both -d", "both --device"},
                                    {"same -p", "same --port"},
                                    {"with -p", "with --port"},
                                    {"check -p", "check --port"}}));
}

perf::Hello HelloOf(const Settings& settings, perf::Rank rank) {
  perf::Hello hello = perf::Hello::OfThisProcess(
      rank, settings.Ranks(), settings.job ? settings.job->id : "",
      perf::ToSeconds(settings.peer_timeout));
  hello.program = "mrc_ctl burnin";
  return hello;
}

absl::Status MeetRanks(const Settings& settings, perf::Group& group) {
  const absl::StatusOr<std::string> host =
      settings.host.empty() ? perf::LocateRankZero(*settings.job)
                            : settings.host;
  if (group.is_hub()) return perf::AwaitRanks(settings.port, group);
  return host.ok() ? perf::CallRankZero(*host, settings.port, group)
                   : host.status();
}

absl::Status Meet(const Settings& settings, std::optional<perf::SelfPeer>& self,
                  perf::Group& group) {
  if (self) {
    group.Add(1 - group.own().rank, perf::Channel(self->TakeSocket()));
    return absl::OkStatus();
  }
  if (settings.job) return MeetRanks(settings, group);
  if (group.is_hub())
    return perf::CallServer(settings.host, settings.port, group);
  auto lobby = perf::Lobby::Open(settings.port, 1);
  if (!lobby.ok()) return lobby.status();
  absl::FPrintF(stderr, "mrc_ctl: waiting for a client on port %d\n",
                lobby->port());
  return perf::AwaitClient(*lobby, group);
}

absl::Status PrintOutcome(Arguments& arguments, const Record& record,
                          const Verdict& verdict, bool saved) {
  arguments.reported = true;
  if (arguments.json()) return PrintText(JsonReport(record, verdict));
  const std::string& stem = record.settings.report;
  absl::Status status = Print(arguments, TablesOf(record, verdict));
  status.Update(PrintText(absl::StrCat(
      "\nVerdict: ", verdict.Name(), "\n",
      saved ? absl::StrCat("Report: ", stem, ".html and ", stem, ".json\n")
            : "")));
  return status;
}

absl::Status Lead(Arguments& arguments, const absl::Status& meeting,
                  perf::Group& group, Participant& participant,
                  Record& record) {
  Instant next_save = kLongAgo;
  // A full disk is no reason to stop: it may have room again by the end.
  const auto save_if_due = [&] {
    const Instant start = perf::Now();
    if (start < next_save) return;
    SaveReports(record).IgnoreError();
    next_save = start + std::max(kLeastTimeBetweenSaves,
                                 (perf::Now() - start) * kTestingPerSaving);
  };
  record.ending = InOwnWords(
      meeting.ok() ? RunSchedule(participant, record, save_if_due) : meeting);
  if (!record.ending.ok()) group.Fail(record.ending);
  ShowProgress("");

  const Verdict verdict(record);
  absl::Status written = SaveReports(record);
  written.Update(PrintOutcome(arguments, record, verdict, written.ok()));
  if (record.ending.ok()) participant.Dismiss(verdict.Status());
  return written.ok() ? verdict.Status() : written;
}

absl::Status Follow(Arguments& arguments, const Settings& settings,
                    const absl::Status& meeting, perf::Group& group,
                    Participant& participant) {
  absl::Status verdict;
  const absl::Status status =
      InOwnWords(meeting.ok() ? participant.Follow(verdict) : meeting);
  if (!status.ok()) group.Fail(status);
  // Only rank 0 speaks for a job, and a launcher that saw another rank fail
  // would kill it before it had.
  if ((settings.job || settings.self) && (status.ok() || group.HubKnows())) {
    group.OutliveHub();
    return absl::OkStatus();
  }
  if (!status.ok()) return status;
  if (!verdict.ok()) return verdict;
  return arguments.json() ? Print(arguments, {}) : PrintText("Verdict: pass\n");
}

}  // namespace
}  // namespace burnin

absl::Status RunBurnin(Arguments& arguments) {
  const auto settings = burnin::Settings::Read(arguments);
  if (!settings.ok()) return settings.status();
  const absl::StatusOr<Selection> selection = Selection::Open(arguments);
  if (!selection.ok()) return selection.status();
  const absl::StatusOr<perf::Library> library = perf::Library::Load({});
  if (!library.ok()) return library.status();

  CatchInterrupts();
  burnin::Record record = {.settings = *settings,
                           .start_unix_ns = UnixTimeNow()};
  if (settings->OwnRank() == 0) {
    // Now, so that a wrong path does not cost a day.
    absl::Status status = burnin::KeepEarlierReports(settings->report);
    if (status.ok()) status = SaveReports(record);
    if (!status.ok()) return AsWrongCall(status);
  }
  std::optional<perf::SelfPeer> self;
  if (settings->self) {
    auto forked = perf::SelfPeer::Fork();
    if (!forked.ok()) return forked.status();
    self.emplace(*std::move(forked));
  }
  perf::Group group(burnin::HelloOf(
      *settings, self && self->is_child() ? 1 : settings->OwnRank()));
  const absl::Status meeting = burnin::Meet(*settings, self, group);
  perf::DeviceChoice choice;
  choice.name = selection->device().name;
  if (self) choice.options = self->DeviceOptions();
  burnin::Participant participant(*selection, *library, choice, group);
  return group.is_hub()
             ? burnin::Lead(arguments, meeting, group, participant, record)
             : burnin::Follow(arguments, *settings, meeting, group,
                              participant);
}

}  // namespace mrc::ctl
