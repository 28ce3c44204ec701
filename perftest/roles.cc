#include "roles.h"

#include <cerrno>
#include <cstdio>
#include <utility>

#include "absl/strings/str_format.h"
#include "base/error.h"
#include "os/interrupt.h"
#include "peers/meeting.h"
#include "peers/self_peer.h"
#include "report/output.h"
#include "session.h"

namespace mrc::perf {
namespace {

constexpr Rank kClientRank = 0;
constexpr Rank kServerRank = 1;

class Player {
 public:
  Player(const Options& options, const Library& library, Output& output)
      : options_(options), library_(library), output_(output) {}

  ExitStatus Client();
  ExitStatus Self();
  ExitStatus Server();
  ExitStatus RankZero();
  ExitStatus OtherRank();

 private:
  Hello Introduce(Rank rank) const;
  // Runs a session, unless `meeting` has failed.
  Results Play(const absl::Status& meeting, Group& group,
               TextReport& text) const;
  ExitStatus Report(const Results& results);
  ExitStatus ServeParent(SelfPeer& self) const;
  absl::Status NextClient(Lobby& lobby, Group& group);

  const Options& options_;
  const Library& library_;
  Output& output_;
};

Hello Player::Introduce(Rank rank) const {
  return Hello::OfThisProcess(rank, options_.test.traffic.ranks,
                              options_.job ? options_.job->id : "",
                              options_.peer_timeout);
}

Results Player::Play(const absl::Status& meeting, Group& group,
                     TextReport& text) const {
  Results results;
  results.role = options_.role();
  results.test = options_.test;
  results.network.known = library_.has_extensions;
  results.status = meeting.ok()
                       ? RunSession({options_, library_, group, text, results})
                       : meeting;
  if (!results.status.ok()) group.Fail(results.status);
  return results;
}

ExitStatus Player::Report(const Results& results) {
  const absl::Status written = output_.Report(results);
  const ExitStatus of_test =
      Exit(results.status,
           options_.test.BlamesAFault(results.status) ? kWrongCall : kFailed);
  return Exit(written) == kSuccess ? of_test : kFailed;
}

ExitStatus Player::Client() {
  Group group(Introduce(kClientRank));
  const absl::Status meeting = CallServer(options_.host, options_.port, group);
  return Report(Play(meeting, group, output_.text()));
}

ExitStatus Player::Self() {
  auto self = SelfPeer::Fork();
  if (self.ok() && self->is_child()) return ServeParent(*self);
  Results results;
  {
    Group group(Introduce(kClientRank));
    if (self.ok()) group.Add(kServerRank, Channel(self->TakeSocket()));
    results = Play(self.status(), group, output_.text());
  }
  if (self.ok()) results.status.Update(self->Join());
  return Report(results);
}

// It prints nothing, as its client hears of any failure.
ExitStatus Player::ServeParent(SelfPeer& self) const {
  Options options;
  options.device = options_.device;
  options.device.options = self.DeviceOptions();
  Group group(Introduce(kServerRank));
  group.Add(kClientRank, Channel(self.TakeSocket()));
  TextReport silent;
  const Results results =
      Player(options, library_, output_).Play({}, group, silent);
  // An interrupt is for the client to judge.
  return results.status.ok() || ErrnoOf(results.status) == EINTR ? kSuccess
                                                                 : kFailed;
}

absl::Status Player::NextClient(Lobby& lobby, Group& group) {
  output_.text().Note(
      absl::StrCat("waiting for a client on port ", lobby.port()));
  absl::Status status = AwaitClient(lobby, group);
  if (options_.limits.seconds > 0) group.LimitTime(options_.limits.seconds);
  return status;
}

ExitStatus Player::Server() {
  auto lobby = Lobby::Open(options_.port, 1);
  for (bool first = true;; first = false) {
    Group group(Introduce(kServerRank));
    const absl::Status meeting =
        lobby.ok() ? NextClient(*lobby, group) : lobby.status();
    if (!options_.persistent) {
      // A second client is then refused at once.
      lobby = absl::CancelledError();
      return Report(Play(meeting, group, output_.text()));
    }
    const bool stopped = ErrnoOf(meeting) == EINTR;
    // The last client's report stands.
    if (stopped && !first) return kSuccess;
    Report(Play(meeting, group, output_.text()));
    if (!meeting.ok()) return stopped ? kSuccess : kFailed;
    if (!CheckInterrupt().ok()) return kSuccess;
  }
}

// The report comes before the group ends, as the other ranks wait for that.
ExitStatus Player::RankZero() {
  // Its own host is no news, but a PMIx server expects all ranks or none.
  if (options_.host.empty()) LocateRankZero(*options_.job).IgnoreError();
  Group group(Introduce(0));
  const absl::Status meeting = AwaitRanks(options_.port, group);
  return Report(Play(meeting, group, output_.text()));
}

// It prints only an error that rank 0 cannot.
ExitStatus Player::OtherRank() {
  const Job& job = *options_.job;
  const absl::StatusOr<std::string> host =
      options_.host.empty() ? LocateRankZero(job) : options_.host;
  Group group(Introduce(job.rank));
  const absl::Status meeting =
      host.ok() ? CallRankZero(*host, options_.port, group) : host.status();
  TextReport silent;
  const absl::Status status = Play(meeting, group, silent).status;
  if (!status.ok() && !group.HubKnows()) {
    Exit(Error(EIO, group.NameOf(job.rank), ": ", status.message()));
  }
  group.OutliveHub();
  return status.ok() ? kSuccess : kFailed;
}

}  // namespace

ExitStatus Exit(const absl::Status& status, ExitStatus failure) {
  if (status.ok()) return kSuccess;
  absl::FPrintF(stderr, "mrc_perf: %s\n%s", status.message(),
                failure == kWrongCall ? "Try 'mrc_perf --help'.\n" : "");
  return failure;
}

ExitStatus PlayRole(const Options& options) {
  const absl::StatusOr<Library> library = Library::Load(options.device);
  if (!library.ok()) return Exit(library.status(), kWrongCall);
  Output output(options.format);
  Player player(options, *library, output);
  if (options.job && options.job->rank != 0) return player.OtherRank();

  if (absl::Status status = output.Open(); !status.ok())
    return Exit(status, kWrongCall);
  if (options.job) return player.RankZero();
  if (options.self) return player.Self();
  return options.role() == Role::kClient ? player.Client() : player.Server();
}

}  // namespace mrc::perf
