#include "peers/group.h"

#include <sys/socket.h>

#include <cerrno>

#include "base/error.h"
#include "os/interrupt.h"

namespace mrc::perf {
namespace {

// A longer time between two polls is this end's own silence, not its peers'.
constexpr Duration kLongestPause = 500ms;
constexpr Duration kReportPatience = 10s;

}  // namespace

void Group::Add(Rank rank, Channel channel) {
  Channel& added = channels_.emplace(rank, std::move(channel)).first->second;
  added.SetName(NameOf(rank));
  added.Send(own_);
}

void Group::DropStandbys() {
  const auto is_done = [](const Channel& channel) {
    return channel.closed() || channel.stream().delivered();
  };
  // Not PollWithin: a peer may leave now, and that is no failure.
  const Instant deadline = Now() + kLastWordsPatience;
  while (!All(is_done) && Now() < deadline) {
    WaitForAny({}, 1ms);
    for (auto& [rank, channel] : channels_) channel.Read();
  }
  for (auto& [rank, channel] : channels_) channel.SetStandby(nullptr);
}

void Group::LimitTime(double seconds) {
  time_limit_ = seconds;
  deadline_ = Now() + FromSeconds(seconds);
}

std::string Group::NameOf(Rank rank) const {
  if (own_.job.empty()) return rank == 0 ? "the client" : "the server";
  std::string host = rank == own_.rank ? own_.host : "";
  if (Contains(rank) && channels_.at(rank).hello()) {
    host = channels_.at(rank).hello()->host;
  }
  return absl::StrCat("rank ", rank, host.empty() ? "" : " (" + host + ")");
}

void Group::Send(Rank rank, const Message& message) {
  channels_.at(rank).Send(message);
}

void Group::SendToAll(const Message& message) {
  for (auto& [rank, channel] : channels_) channel.Send(message);
}

void Group::Fail(const absl::Status& cause) {
  for (auto& [rank, channel] : channels_) {
    if (!channel.closed()) channel.SendFailure(cause);
  }
}

absl::Status Group::PollWithin(Duration wait) {
  std::vector<pollfd> watched;
  for (const auto& [rank, channel] : channels_) {
    const ByteStream& stream = channel.stream();
    const bool open = !channel.closed() && !stream.socket_lost();
    watched.push_back({open ? channel.socket().fd() : -1, POLLIN, 0});
    // Nothing wakes us for a standby.
    if (stream.has_standby())
      wait = std::min<Duration>(wait, stream.diverted() ? 1ms : 20ms);
  }
  WaitForAny(watched, wait);

  const Instant now = Now();
  const Duration elapsed = std::min(now - last_poll_, kLongestPause);
  last_poll_ = now;
  auto event = watched.begin();
  for (auto& [rank, channel] : channels_) {
    const bool readable = event++->revents != 0;
    if (readable || channel.stream().NeedsAttention(now)) channel.Read();
    channel.KeepAlive(elapsed, FromSeconds(own_.patience));
    status_.Update(channel.status());
  }
  status_.Update(CheckInterrupt());
  if (now > deadline_) {
    status_.Update(Error(ETIMEDOUT,
                         "the run took longer than the server's "
                         "--max_duration, ",
                         time_limit_, " s"));
  }
  return status_;
}

bool Group::FailureKnown() const {
  return !All([](const Channel& channel) { return !channel.failure_known(); });
}

absl::StatusOr<std::vector<Hello>> Group::AwaitHellos() {
  absl::Status status = WaitUntil([&] {
    return All(
        [](const Channel& channel) { return channel.hello().has_value(); });
  });
  if (!status.ok()) return status;
  std::vector<Hello> hellos;
  for (const auto& [rank, channel] : channels_)
    hellos.push_back(*channel.hello());
  hellos.insert(is_hub() ? hellos.begin() : hellos.end(), own_);
  return hellos;
}

void Group::Arrive() {
  if (!is_hub()) SendToAll(Ready{});
}

bool Group::Released() {
  if (!AllHave<Ready>()) return false;
  TakeAll<Ready>();
  if (is_hub()) SendToAll(Ready{});
  return true;
}

absl::Status Group::Barrier() {
  Arrive();
  return WaitUntil([&] { return Released(); });
}

absl::Status Group::LastingFailure() const {
  absl::Status status = CheckInterrupt();
  for (const auto& [rank, channel] : channels_) {
    if (channel.closed() || ErrnoOf(channel.status()) == EINTR)
      status.Update(channel.status());
  }
  return status;
}

absl::Status Group::Recover() {
  if (!is_hub()) SendToAll(Resume{});
  while (LastingFailure().ok() && !AllHave<Resume>())
    PollWithin(kBriefly).IgnoreError();
  if (absl::Status status = LastingFailure(); !status.ok()) return status;
  for (auto& [rank, channel] : channels_) channel.ForgetFailure();
  status_ = absl::OkStatus();
  if (is_hub()) SendToAll(Resume{});
  // So that no message of the next test is among those dropped.
  return Barrier();
}

bool Group::HubKnows() const {
  if (!Contains(0)) return false;
  const Channel& hub = channels_.at(0);
  return hub.hello() && hub.failure_known() &&
         ErrnoOf(hub.status()) != ETIMEDOUT;
}

void Group::OutliveHub() {
  if (!Contains(0)) return;
  const Channel& hub = channels_.at(0);
  // The end of the hub's connection may never come.
  if (hub.stream().diverted() && status_.ok() && !hub.failure_known()) return;
  // The hub need not wait for last words.
  if (!status_.ok() || hub.failure_known())
    shutdown(hub.socket().fd(), SHUT_WR);
  const Instant deadline = Now() + kReportPatience;
  while (!hub.closed() && Now() < deadline) {
    if (hub.socket().WaitBriefly(POLLIN)) channels_.at(0).Read();
  }
}

}  // namespace mrc::perf
