#include "peers/meeting.h"

#include <cerrno>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "base/error.h"
#include "os/interrupt.h"

namespace mrc::perf {
namespace {

// The server may be starting.
constexpr Duration kServerPatience = 3s;
constexpr size_t kMaxRanksNamed = 16;

// Why `hello` does not belong in the group, if it does not.
absl::Status CheckGuest(const Hello& hello, const Group& group) {
  const Hello& own = group.own();
  if (hello.program != own.program || hello.job != own.job ||
      hello.ranks != own.ranks) {
    return Error(EADDRINUSE, "this port belongs to another run of ",
                 own.program, "; choose another with -p");
  }
  if (hello.rank >= own.ranks || hello.rank == own.rank ||
      group.Contains(hello.rank)) {
    return Error(EEXIST, "there is no place for a second rank ", hello.rank);
  }
  return absl::OkStatus();
}

// Adds at most one guest.
absl::Status Admit(Lobby& lobby, Group& group) {
  auto guest = lobby.Poll();
  if (!guest.ok() || !guest->has_value()) return guest.status();
  Channel& channel = **guest;
  const Rank rank = channel.hello()->rank;
  if (absl::Status misfit = CheckGuest(*channel.hello(), group); !misfit.ok()) {
    channel.SendFailure(misfit);
  } else {
    group.Add(rank, std::move(channel));
  }
  return absl::OkStatus();
}

std::string MissingRanks(const Group& group) {
  std::vector<Rank> missing;
  for (Rank rank = 1; rank < group.own().ranks; ++rank) {
    if (!group.Contains(rank)) missing.push_back(rank);
  }
  const size_t count = missing.size();
  missing.resize(std::min(count, kMaxRanksNamed));
  return absl::StrCat(
      count == 1 ? "rank " : "ranks ", absl::StrJoin(missing, ", "),
      count > missing.size()
          ? absl::StrCat(" and ", count - missing.size(), " more")
          : "");
}

}  // namespace

absl::Status CallServer(const std::string& host, uint16_t port, Group& group) {
  auto socket = Socket::Connect(host, port, kServerPatience, CheckInterrupt);
  if (socket.ok()) {
    group.Add(1, Channel(*std::move(socket)));
    return absl::OkStatus();
  }
  if (ErrnoOf(socket.status()) != ECONNREFUSED) return socket.status();
  return Error(ECONNREFUSED, socket.status().message(), "; start ",
               group.own().program, " there first, with the same -p");
}

absl::Status AwaitClient(Lobby& lobby, Group& group) {
  absl::Status status;
  while (status.ok() && !group.IsComplete()) status = Admit(lobby, group);
  return status;
}

absl::Status CallRankZero(const std::string& host, uint16_t port,
                          Group& group) {
  auto socket = Socket::Connect(host, port, FromSeconds(group.own().patience),
                                CheckInterrupt);
  if (!socket.ok()) {
    return Error(ErrnoOf(socket.status()),
                 "rank 0 did not answer: ", socket.status().message(),
                 ". If it runs elsewhere, give its host as the last argument");
  }
  group.Add(0, Channel(*std::move(socket)));
  return absl::OkStatus();
}

absl::Status AwaitRanks(uint16_t port, Group& group) {
  auto lobby = Lobby::Open(port, group.own().ranks);
  if (!lobby.ok()) return lobby.status();
  const double patience = group.own().patience;
  const Instant deadline = Now() + FromSeconds(patience);
  while (!group.IsComplete()) {
    if (Now() > deadline) {
      return Error(ETIMEDOUT, MissingRanks(group), " did not join within ",
                   patience, " s. Each must start, and reach port ", port,
                   " of ", group.own().host, "; --peer_timeout sets that time");
    }
    absl::Status status = group.Poll();
    if (status.ok()) status = Admit(*lobby, group);
    if (status.ok()) continue;
    // The launcher's signal may be all that tells of a rank that died early.
    return Error(ErrnoOf(status), status.message(), ", while waiting for ",
                 MissingRanks(group));
  }
  return absl::OkStatus();
}

}  // namespace mrc::perf
