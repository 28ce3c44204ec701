#include "setup.h"

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "base/address.h"
#include "base/error.h"
#include "peers/card_swap.h"
#include "survey.h"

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

// The hub and a rank that is not its partner each use the GID that serves their
// first partner. A standby that cannot be connected is done without.
absl::Status ConnectStandbys(const Session& session, Connection& connection,
                             const std::vector<Card>& cards,
                             const std::vector<Gid>& sources) {
  Group& group = session.group;
  const Device& device = connection.endpoint->device();
  const auto source_for = [&](Rank rank) {
    const auto card = std::ranges::find(cards, rank, &Card::from);
    if (card != cards.end()) return sources[card - cards.begin()];
    return sources.empty() ? device.gids()[0] : sources[0];
  };
  Cards own;
  for (Rank rank = 0; rank < group.own().ranks; ++rank) {
    if (!group.Contains(rank) || session.options.self) continue;
    auto standby = Standby::Create(device);
    if (!standby.ok()) return standby.status();
    Card& card = own.cards.emplace_back((*standby)->MakeCard(source_for(rank)));
    card.from = group.own().rank;
    card.to = rank;
    connection.standbys[rank] = *std::move(standby);
  }
  const auto hand = SwapCards(group, std::move(own));
  if (!hand.ok()) return hand.status();
  std::erase_if(connection.standbys, [&](const auto& standby) {
    return std::ranges::count(hand->cards, standby.first, &Card::from) == 0;
  });
  for (const Card& card : hand->cards) {
    const auto standby = connection.standbys.find(card.from);
    if (standby != connection.standbys.end() &&
        standby->second
            ->Connect(session.results.test, source_for(card.from), card)
            .ok()) {
      group.SetStandby(card.from, *standby->second);
    }
  }
  return absl::OkStatus();
}

absl::Status ConnectOnInterfaces(const Session& session, Connection& connection,
                                 std::vector<Card> cards, uint32_t mtu) {
  Endpoint& endpoint = *connection.endpoint;
  const auto survey =
      SurveyGids(endpoint.device(), session.results.test, session.group, cards);
  if (!survey.ok()) return survey.status();
  if (survey->sent_packets) {
    // Until every rank's trial QPs have gone, their packets may still come.
    if (absl::Status status = session.group.Barrier(); !status.ok())
      return status;
    endpoint.SetBaseline(QueryNetwork(endpoint));
  }
  std::vector<Gid> sources;
  for (size_t i = 0; i < cards.size(); ++i) {
    const auto& [own, peer] = survey->pairs[i];
    if (own.index != endpoint.device().gids()[0].index ||
        peer.index != cards[i].gid.index) {
      session.text.Note(absl::StrCat(
          "using GID index ", own.index, " (", IpAddress{own.bytes}.ToString(),
          ") to reach ", session.group.NameOf(cards[i].from), " at ",
          IpAddress{peer.bytes}.ToString()));
    }
    sources.push_back(own);
    cards[i].gid = peer;
  }
  absl::Status status = endpoint.Connect(cards, sources, mtu);
  return status.ok() ? ConnectStandbys(session, connection, cards, sources)
                     : status;
}

absl::Status Connect(const Session& session, Connection& connection) {
  Endpoint& endpoint = *connection.endpoint;
  const uint32_t own_mtu = endpoint.device().mtu();
  const auto hand = SwapCards(
      session.group,
      {endpoint.MakeCards(), own_mtu, own_mtu, endpoint.device().link(),
       endpoint.device().on_interfaces() && session.open_device == nullptr});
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
  if (hand->raised)
    return ConnectOnInterfaces(session, connection, hand->cards, mtu);
  return endpoint.Connect(
      hand->cards, std::vector(hand->cards.size(), endpoint.device().gids()[0]),
      mtu);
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
  return Connect(session, connection);
}

}  // namespace mrc::perf
