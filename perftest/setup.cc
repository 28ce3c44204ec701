#include "setup.h"

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "base/error.h"

namespace mrc::perf {
namespace {

absl::Status CheckLimits(const Limits& limits, const Parameters& test) {
  if (limits.buffer_bytes > 0 && test.BufferBytes() > limits.buffer_bytes) {
    return Error(EINVAL, "the buffers would take ", test.BufferBytes(),
                 " bytes each way, and --max_memory is ", limits.buffer_bytes,
                 "; lower -s or -q");
  }
  if (limits.threads > 0 && test.threads > limits.threads) {
    return Error(EINVAL, "--threads is ", test.threads,
                 ", and --max_threads is ", limits.threads,
                 "; lower --threads");
  }
  const double seconds =
      test.seconds * static_cast<double>(test.Sizes().size());
  if (limits.seconds > 0 && (test.endless || seconds >= limits.seconds)) {
    return Error(EINVAL, "the run would take longer than --max_duration, ",
                 limits.seconds, " s; ",
                 test.endless ? "leave out --run_infinitely" : "lower -D");
  }
  return absl::OkStatus();
}

absl::Status FollowPlan(const Session& session, Connection& connection) {
  const auto plans = session.group.Collect<Plan>();
  if (!plans.ok()) return plans.status();
  const auto& [test, crowded] = plans->front();
  const Options& options = session.options;
  absl::Status status = test.Check();
  if (test.traffic.ranks != session.group.own().ranks) {
    status.Update(Error(EPROTO, "the test is for another number of ranks"));
  }
  if (status.ok()) status = CheckLimits(options.limits, test);
  if (!options.format.Suits(test.latency)) {
    status.Update(Error(EINVAL, "--output names a figure that ",
                        test.TestName(), " does not have"));
  }
  if (!status.ok()) return status;

  session.results.test = test;
  connection.crowded = crowded;
  if (!options.client_flags.empty()) {
    session.text.Note("the client chooses the test; ignoring" +
                      options.client_flags);
  }
  return absl::OkStatus();
}

void SendPlans(const Session& session, const std::vector<Hello>& hellos,
               Connection& connection) {
  const Parameters& test = session.results.test;
  connection.crowded = IsCrowded(hellos[0], hellos, test.threads);
  for (Rank rank = 1; rank < hellos.size(); ++rank) {
    session.group.Send(
        rank, Plan{test, IsCrowded(hellos[rank], hellos, test.threads)});
  }
}

absl::Status Open(const Session& session, Connection& connection) {
  const Parameters& test = session.results.test;
  const Device* device = session.open_device;
  if (device == nullptr) {
    auto opened = Device::Open(session.library, session.options.device,
                               test.faults, test.threads);
    if (!opened.ok()) return opened.status();
    connection.device = *std::move(opened);
    device = connection.device.get();
  }
  session.results.device = device->name();
  session.results.engines = device->engines();
  auto endpoint = Endpoint::Create(*device, test, session.group.own().rank);
  if (!endpoint.ok()) return endpoint.status();
  connection.endpoint = *std::move(endpoint);
  return absl::OkStatus();
}

// Otherwise each end would blame the other's address, or wait for a timeout.
absl::Status CheckLinks(const Group& group, const std::vector<Cards>& all) {
  const auto stands_alone = [](const std::string& link) {
    return link == "local" || link == "udp";
  };
  const std::string& own = all[0].link;
  for (Rank rank = 1; rank < all.size(); ++rank) {
    const std::string& other = all[rank].link;
    if (own == other || own.empty() || other.empty()) continue;
    if (!stands_alone(own) && !stands_alone(other)) continue;
    return Error(EINVAL, group.NameOf(0), " is on the ", own, " link and ",
                 group.NameOf(rank), " on the ", other,
                 " link, which cannot talk to each other; give both -d with a "
                 "network interface, or both an MRC_CONFIG with the same link");
  }
  return absl::OkStatus();
}

// At the hub: takes every rank's cards, and passes each to the rank it is for.
absl::StatusOr<Cards> DealCards(Group& group, Cards own) {
  auto all = group.Collect<Cards>();
  if (!all.ok()) return all.status();
  all->insert(all->begin(), std::move(own));
  if (absl::Status status = CheckLinks(group, *all); !status.ok())
    return status;
  const auto [least, most] =
      std::ranges::minmax_element(*all, {}, &Cards::least_mtu);
  std::vector<Cards> hands(all->size(),
                           {{}, least->least_mtu, most->least_mtu});
  for (Cards& hand : *all) {
    for (Card& card : hand.cards) {
      if (card.to < hands.size())
        hands[card.to].cards.push_back(std::move(card));
    }
  }
  for (Rank rank = 1; rank < hands.size(); ++rank)
    group.Send(rank, hands[rank]);
  return std::move(hands[0]);
}

absl::StatusOr<Cards> SwapCards(Group& group, Cards own) {
  if (group.is_hub()) return DealCards(group, std::move(own));
  group.SendToAll(own);
  auto dealt = group.Collect<Cards>();
  if (!dealt.ok()) return dealt.status();
  return std::move(dealt->front());
}

absl::Status Connect(const Session& session, Endpoint& endpoint) {
  const uint32_t own_mtu = endpoint.device().mtu();
  const auto hand = SwapCards(
      session.group,
      {endpoint.MakeCards(), own_mtu, own_mtu, endpoint.device().link()});
  if (!hand.ok()) return hand.status();
  const uint32_t mtu = std::min(own_mtu, hand->least_mtu);
  session.results.mtu = mtu;
  if (mtu != hand->most_mtu) {
    session.text.Note(absl::StrCat("the ends have MTUs from ", mtu, " to ",
                                   hand->most_mtu, ", and this one ", own_mtu,
                                   "; using ", mtu));
  } else if (mtu < session.options.device.mtu) {
    session.text.Note(absl::StrCat("the port's MTU is below -m; using ", mtu));
  }
  return endpoint.Connect(hand->cards, mtu);
}

}  // namespace

absl::Status SetUp(const Session& session, Connection& connection) {
  const auto hellos = session.group.AwaitHellos();
  if (!hellos.ok()) return hellos.status();
  const bool is_hub = session.group.is_hub();
  if (is_hub) {
    for (const Hello& hello : *hellos)
      session.results.ranks.push_back({hello.host});
  }
  absl::Status status =
      is_hub ? absl::OkStatus() : FollowPlan(session, connection);
  if (status.ok()) status = Open(session, connection);
  if (!status.ok()) return status;
  if (is_hub) SendPlans(session, *hellos, connection);
  return Connect(session, *connection.endpoint);
}

}  // namespace mrc::perf
