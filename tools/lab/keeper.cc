#include "lab/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <optional>
#include <tuple>

#include "absl/strings/str_format.h"
#include "base/error.h"
#include "config/quote.h"
#include "lab/fault_schedule.h"
#include "lab/report.h"
#include "lab/tenants.h"
#include "os/steady_clock.h"

namespace mrc::lab {
namespace {

// A command that is stopped holds up the faults' timers for this long.
constexpr Duration kPatience = 5s;

bool IsReadable(int fd) {
  pollfd watched = {fd, POLLIN, 0};
  return poll(&watched, 1, 0) > 0;
}

// Whoever reads the output of `mrc_lab up` waits for every copy to close.
void LeaveTerminal() {
  const Descriptor null(open("/dev/null", O_RDWR));
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    dup2(null.get(), fd);
  }
}

class Keeper {
 public:
  Keeper(const Site& site, const Descriptor& stop) : site_(site), stop_(stop) {}

  absl::Status Build(int hosts, const Channel& starter);
  // Returns the command that asked for the end, if one did.
  std::optional<Channel> Serve();

 private:
  absl::Status OpenSite(int hosts);
  // False if it is time to end.
  bool AwaitCommand();
  Message Answer(const std::string& verb, const std::string& argument);
  Message Report(bool json);
  Message Locate(const std::string& name) const;

  const Site& site_;
  const Descriptor& stop_;
  const SteadyClock clock_{};
  std::unique_ptr<SiteClaim> claim_;
  Descriptor listener_;
  Descriptor removals_;
  std::unique_ptr<Network> network_;
  std::optional<FaultSchedule> faults_;
};

absl::Status Keeper::OpenSite(int hosts) {
  auto claim = SiteClaim::Take(site_);
  if (!claim.ok()) return claim.status();
  claim_ = *std::move(claim);
  // Commands that come while the lab is being built wait for it.
  absl::StatusOr<Descriptor> listener = Channel::Listen(site_.Folder());
  if (!listener.ok()) return listener.status();
  listener_ = *std::move(listener);

  // Without its socket nobody could end the lab.
  removals_ = Descriptor(inotify_init1(IN_CLOEXEC));
  if (inotify_add_watch(removals_.get(), site_.Folder().c_str(), IN_DELETE) <
      0) {
    return SystemError("cannot watch " + site_.Folder());
  }
  return claim_->WriteHostFiles(hosts);
}

absl::Status Keeper::Build(int hosts, const Channel& starter) {
  if (absl::Status status = OpenSite(hosts); !status.ok()) return status;
  const bool show_progress = isatty(STDERR_FILENO) != 0;
  auto network = Network::Build(hosts, [&](int host) {
    if (show_progress) {
      absl::FPrintF(stderr, "\rConnecting host %d of %d", host + 1, hosts);
    }
    return IsReadable(starter.fd()) || IsReadable(stop_.get())
               ? Error(EINTR, "interrupted")
               : absl::OkStatus();
  });
  if (show_progress) absl::FPrintF(stderr, "\r\033[K");
  if (!network.ok()) return network.status();
  network_ = *std::move(network);
  faults_.emplace(*network_);
  return claim_->NameNamespaces(network_->Namespaces());
}

bool Keeper::AwaitCommand() {
  for (;;) {
    pollfd watched[] = {{listener_.get(), POLLIN, 0},
                        {stop_.get(), POLLIN, 0},
                        {removals_.get(), POLLIN, 0}};
    const Duration wait = std::max(faults_->next_change() - clock_.Now(), 0ns);
    const timespec limit = {wait / 1s, (wait % 1s).count()};
    ppoll(watched, std::size(watched), &limit, nullptr);
    if (watched[1].revents != 0 || watched[2].revents != 0) return false;
    if (const Instant now = clock_.Now(); now >= faults_->next_change()) {
      // It fails only for a link that was deleted, which `status` shows.
      faults_->Advance(now).IgnoreError();
    }
    if (watched[0].revents != 0) return true;
  }
}

std::optional<Channel> Keeper::Serve() {
  std::optional<Channel> ender;
  while (!ender && AwaitCommand()) {
    Channel command(
        Descriptor(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC)),
        kPatience);
    const Message verb = command.Receive();
    const Message argument = verb.ok() ? command.Receive() : verb;
    if (!argument.ok()) continue;
    if (*verb == request::kDown) {
      ender = std::move(command);
    } else {
      command.Send(Answer(*verb, *argument));
    }
  }
  EndTenants(network_->Namespaces(), ender ? ender->peer() : 0);
  return ender;
}

Message Keeper::Answer(const std::string& verb, const std::string& argument) {
  const auto done = [](const absl::Status& status) {
    return status.ok() ? Message("") : status;
  };
  if (verb == request::kText) return Report(/*json=*/false);
  if (verb == request::kJson) return Report(/*json=*/true);
  if (verb == request::kLocate) return Locate(argument);
  if (verb == request::kHeal) return done(faults_->Heal(clock_.Now()));
  if (verb == request::kFault) {
    return done(faults_->Add(argument, clock_.Now()));
  }
  return Error(ENOSYS, "mrc_lab " MRC_VERSION " started this lab, and lacks ",
               Quote(verb), "; take it down and bring it up again");
}

Message Keeper::Report(bool json) {
  auto states = network_->LinkStates();
  if (!states.ok()) return states.status();
  auto counters = network_->switches().ReadCounters();
  if (!counters.ok()) return counters.status();
  (*counters)[kCountOverflowed] += network_->delay_line().overflowed();
  const Snapshot lab{
      site_,           network_->hosts(), network_->links(), *std::move(states),
      faults_->List(), *counters};
  return json ? JsonReport(lab) : TextReport(lab);
}

Message Keeper::Locate(const std::string& name) const {
  const auto paths = network_->Namespaces();
  if (paths.contains(name)) return paths.at(name);
  return Error(EINVAL, "the lab has no ", Quote(name), "; it has host0 to ",
               HostName(network_->hosts() - 1), ", and ", kFabricName);
}

}  // namespace

void Keep(const Site& site, int hosts, Channel starter,
          const Descriptor& stop) {
  std::optional<Keeper> keeper(std::in_place, site, stop);
  const absl::Status built = keeper->Build(hosts, starter);
  LeaveTerminal();
  starter.Send(built.ok() ? Message("") : built);
  if (!built.ok() || !starter.Receive().ok()) return;

  std::optional<Channel> ender = keeper->Serve();
  keeper.reset();
  if (!ender) return;
  ender->Send("");
  // This copy closes with the process, which `down` waits for.
  std::ignore = dup(ender->fd());
}

}  // namespace mrc::lab
