// The control connections of one end. They form a star: rank 0, the hub, has
// one to each other rank. A client is the hub of its server.

#ifndef MRC_PERFTEST_PEERS_GROUP_H_
#define MRC_PERFTEST_PEERS_GROUP_H_

#include <algorithm>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "clock.h"
#include "peers/channel.h"
#include "peers/standby.h"

namespace mrc::perf {

class Group {
 public:
  explicit Group(Hello own) : own_(std::move(own)) {}

  // Says Hello on it.
  void Add(Rank rank, Channel channel);
  // `standby` must last until DropStandbys, which waits a moment for the last
  // messages to be delivered.
  void SetStandby(Rank rank, Standby& standby) {
    channels_.at(rank).SetStandby(&standby);
  }
  void DropStandbys();
  // Ends every wait after `seconds` from now, with an error.
  void LimitTime(double seconds);

  const Hello& own() const { return own_; }
  bool is_hub() const { return own_.rank == 0; }
  bool Contains(Rank rank) const { return channels_.contains(rank); }
  bool IsComplete() const { return channels_.size() + 1 == own_.ranks; }
  // "the server", or "rank 3 (its host)".
  std::string NameOf(Rank rank) const;

  void Send(Rank rank, const Message& message);
  void SendToAll(const Message& message);
  // Tells the others why this end stops.
  void Fail(const absl::Status& cause);

  // Reads what has arrived, without waiting. Fails at an interrupt, and once a
  // peer has failed, gone or fallen silent.
  absl::Status Poll() { return PollWithin(0ms); }

  // Waits for every peer's. The list has this end's too, by rank.
  absl::StatusOr<std::vector<Hello>> AwaitHellos();
  // Waits for a T from every peer, and gives them by rank.
  template <typename T>
  absl::StatusOr<std::vector<T>> Collect();
  // After a failure, gives the peers a moment to send a T.
  template <typename T>
  std::vector<T> CollectLast();

  // A barrier in two halves: after Arrive and some Polls, Released is true
  // once, when every rank has arrived.
  void Arrive();
  bool Released();
  absl::Status Barrier();

  // Lets the group go on after a failure that every rank has heard of, unless a
  // rank has gone or was interrupted. Every rank must call it.
  absl::Status Recover();

  // Whether the hub has been told of a failure, or has told of one.
  bool HubKnows() const;
  // A launcher kills every rank once one has failed, so this waits a while for
  // the hub to report and leave first.
  void OutliveHub();

 private:
  static constexpr Duration kBriefly = 100ms;
  static constexpr Duration kLastWordsPatience = 2s;

  absl::Status PollWithin(Duration wait);
  bool FailureKnown() const;
  absl::Status LastingFailure() const;
  template <typename Condition>
  absl::Status WaitUntil(Condition done);

  template <typename Predicate>
  bool All(Predicate holds) const {
    return std::ranges::all_of(
        channels_, [&](const auto& entry) { return holds(entry.second); });
  }
  template <typename T>
  bool AllHave() const {
    return All([](const Channel& channel) { return channel.Has<T>(); });
  }
  template <typename T>
  std::vector<T> TakeAll();

  const Hello own_;
  std::map<Rank, Channel> channels_;
  absl::Status status_;
  Instant last_poll_ = Now();
  double time_limit_ = 0;
  Instant deadline_ = kNever;
};

template <typename Condition>
absl::Status Group::WaitUntil(Condition done) {
  for (absl::Status status = Poll();; status = PollWithin(kBriefly)) {
    // A peer that has sent its last message may leave.
    if ((status.ok() || !FailureKnown()) && done()) return absl::OkStatus();
    if (!status.ok()) return status;
  }
}

template <typename T>
std::vector<T> Group::TakeAll() {
  std::vector<T> messages;
  for (auto& [rank, channel] : channels_) {
    if (channel.template Has<T>())
      messages.push_back(channel.template Take<T>());
  }
  return messages;
}

template <typename T>
absl::StatusOr<std::vector<T>> Group::Collect() {
  absl::Status status = WaitUntil([&] { return AllHave<T>(); });
  if (!status.ok()) return status;
  return TakeAll<T>();
}

template <typename T>
std::vector<T> Group::CollectLast() {
  const auto has_ended = [](const Channel& channel) {
    return channel.Has<T>() || channel.closed();
  };
  // The hub may wait out its patience for another rank first.
  const Instant deadline = Now() + kLastWordsPatience * (is_hub() ? 1 : 2);
  while (!All(has_ended) && Now() < deadline)
    PollWithin(kBriefly).IgnoreError();
  return TakeAll<T>();
}

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_PEERS_GROUP_H_
