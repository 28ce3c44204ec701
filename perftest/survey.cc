#include "survey.h"

#include <algorithm>
#include <cerrno>
#include <optional>
#include <thread>
#include <tuple>
#include <utility>

#include "absl/strings/str_join.h"
#include "base/address.h"
#include "base/error.h"
#include "peers/card_swap.h"
#include "rdma/side_qps.h"

namespace mrc::perf {
namespace {

constexpr Duration kFirstPairPatience = 300ms;
// Long enough for the kernel to repeat a lost ARP request.
constexpr Duration kAllPairsPatience = 2s;
// For a better pair, once one has passed.
constexpr Duration kGrace = 100ms;
constexpr size_t kMaxPairs = 256;

IpAddress AddressOf(const Gid& gid) { return {gid.bytes}; }

bool ShareSubnet(const Gid& a, const Gid& b) {
  return a.prefix_length != 0 && b.prefix_length != 0 &&
         AddressOf(a).SharesPrefix(AddressOf(b),
                                   std::max(a.prefix_length, b.prefix_length));
}

bool CanPair(const Gid& a, const Gid& b) {
  return AddressOf(a).is_v4() == AddressOf(b).is_v4() &&
         AddressOf(a).is_ipv6_link_local() == AddressOf(b).is_ipv6_link_local();
}

// A link-local address is a last resort, unless it is an end's first.
bool IsRealChoice(const Gid& gid, const Card& card) {
  return gid.index == card.gid.index || !AddressOf(gid).is_ipv6_link_local();
}

// The same at both ends. Where the test is to break the fabric, a trial could
// take that for a wrong address.
bool NeedsTrial(const Card& a, const Card& b) {
  if (a.network.empty() || b.network.empty() ||
      (a.network == b.network && a.gid.bytes == b.gid.bytes)) {
    return false;
  }
  const bool faults = a.has_faults || b.has_faults;
  const bool choice = a.has_other_gids || b.has_other_gids;
  if (ShareSubnet(a.gid, b.gid)) return choice && !faults;
  // An address that no interface has was planned with its fabric.
  return choice || (!faults && CanPair(a.gid, b.gid) &&
                    a.gid.prefix_length != 0 && b.gid.prefix_length != 0);
}

// The best first, in the same order at both ends.
std::vector<GidPair> AllPairs(const Card& own, const Card& peer) {
  const bool leads = own.from < peer.from;
  std::vector<GidPair> pairs;
  bool any_real = false;
  for (const Gid& ours : own.gids) {
    for (const Gid& theirs : peer.gids) {
      if (!CanPair(ours, theirs)) continue;
      pairs.push_back({ours, theirs});
      any_real |= IsRealChoice(ours, own) && IsRealChoice(theirs, peer);
    }
  }
  if (!any_real) return {};
  std::ranges::sort(pairs, {}, [&](const GidPair& pair) {
    return std::tuple(
        AddressOf(pair.own).is_ipv6_link_local(),
        pair.own.index != own.gid.index || pair.peer.index != peer.gid.index,
        !ShareSubnet(pair.own, pair.peer), pair.own.index + pair.peer.index,
        (leads ? pair.own : pair.peer).index);
  });
  pairs.resize(std::min(pairs.size(), kMaxPairs));
  return pairs;
}

std::string Describe(const std::vector<Gid>& gids) {
  return absl::StrJoin(gids, ", ", [](std::string* out, const Gid& gid) {
    out->append(AddressOf(gid).ToString());
  });
}

// With one partner. The lower rank sends an empty Write between each pair.
struct Trial {
  Rank partner = 0;
  size_t card = 0;
  std::vector<GidPair> pairs;
  std::optional<SideQps> qps{};
  std::optional<size_t> best{};
};

class Surveyor {
 public:
  Surveyor(const Device& device, const Parameters& test, Group& group)
      : device_(device), group_(group), rank_(group.own().rank) {
    settings_.traffic_class = test.traffic_class;
  }

  // Sets each trial's `best`. Returns whether any rank has a trial that failed.
  absl::StatusOr<bool> Run(std::vector<Trial>& trials, Duration patience);

 private:
  absl::Status Connect(std::vector<Trial>& trials);
  absl::Status Await(std::vector<Trial>& trials, Duration patience);

  const Device& device_;
  Group& group_;
  const Rank rank_;
  Parameters settings_;
};

absl::Status Surveyor::Connect(std::vector<Trial>& trials) {
  Cards own;
  for (Trial& trial : trials) {
    auto qps = SideQps::Create(device_, trial.pairs.size());
    if (!qps.ok()) return qps.status();
    own.cards.push_back({.from = rank_,
                         .to = trial.partner,
                         .qpns = trial.qps.emplace(*std::move(qps)).numbers()});
  }
  const auto hand = SwapCards(group_, std::move(own));
  if (!hand.ok()) return hand.status();
  if (!std::ranges::equal(trials, hand->cards, [](auto& trial, auto& card) {
        return trial.pairs.size() == card.qpns.size();
      })) {
    return Error(EPROTO, "the peers disagree on which addresses to try");
  }
  for (size_t i = 0; i < trials.size(); ++i) {
    for (size_t qp = 0; qp < trials[i].pairs.size(); ++qp) {
      const auto& [ours, theirs] = trials[i].pairs[qp];
      // A pair that the device refuses is one that does not pass.
      trials[i]
          .qps->Connect(qp, settings_, ours, theirs, hand->cards[i].qpns[qp])
          .IgnoreError();
    }
  }
  return group_.Barrier();
}

absl::Status Surveyor::Await(std::vector<Trial>& trials, Duration patience) {
  const auto led = std::ranges::find_if(
      trials, [&](const Trial& trial) { return trial.partner > rank_; });
  const std::span<Trial> ours(led, trials.end());
  ibv_send_wr empty = {};
  empty.opcode = IBV_WR_RDMA_WRITE;
  for (Trial& trial : ours) {
    for (size_t qp = 0; qp < trial.pairs.size(); ++qp) {
      trial.qps->PostSend(qp, empty).IgnoreError();
    }
  }
  // Counted in sleeps, so that a crowded machine has longer.
  constexpr Duration kSleep = 1ms;
  for (Duration left = patience; left > 0ns; left -= kSleep) {
    for (Trial& trial : ours) {
      while (const std::optional<ibv_wc> done = trial.qps->Poll()) {
        if (done->status != IBV_WC_SUCCESS) continue;
        trial.best =
            std::min<size_t>(trial.best.value_or(SIZE_MAX), done->wr_id);
      }
    }
    if (std::ranges::all_of(ours, [](auto& one) { return one.best == 0U; }))
      break;
    if (std::ranges::all_of(ours,
                            [](auto& one) { return one.best.has_value(); })) {
      left = std::min(left, kGrace);
    }
    if (absl::Status status = group_.Poll(); !status.ok()) return status;
    std::this_thread::sleep_for(kSleep);
  }
  return absl::OkStatus();
}

absl::StatusOr<bool> Surveyor::Run(std::vector<Trial>& trials,
                                   Duration patience) {
  absl::Status status = Connect(trials);
  if (status.ok()) status = Await(trials, patience);
  if (!status.ok()) return status;

  // A card names the QP that did best.
  Cards own;
  for (const Trial& trial : trials) {
    if (trial.partner < rank_) continue;
    own.raised |= !trial.best;
    if (!trial.best) continue;
    own.cards.push_back({.from = rank_,
                         .to = trial.partner,
                         .qpns = {static_cast<uint32_t>(*trial.best)}});
  }
  const auto hand = SwapCards(group_, std::move(own));
  if (!hand.ok()) return hand.status();
  for (Trial& trial : trials) {
    trial.qps.reset();
    const auto card =
        std::ranges::find(hand->cards, trial.partner, &Card::from);
    if (card != hand->cards.end() && card->qpns.size() == 1 &&
        card->qpns[0] < trial.pairs.size()) {
      trial.best = card->qpns[0];
    }
  }
  return hand->raised;
}

// Gives each trial that has failed all pairs of GIDs, and tries those.
absl::Status TryAllPairs(const Device& device, Surveyor& surveyor, Group& group,
                         std::vector<Trial> trials, Survey& survey) {
  std::erase_if(trials, [](const Trial& one) { return one.best.has_value(); });
  Card own = device.MakeCard(group.own().rank);
  own.gids = device.gids();
  Cards cards;
  for (const Trial& trial : trials) {
    cards.cards.emplace_back(own).to = trial.partner;
  }
  const auto hand = SwapCards(group, std::move(cards));
  if (!hand.ok()) return hand.status();
  if (hand->cards.size() != trials.size()) {
    return Error(EPROTO, "the peers disagree on which addresses to try");
  }
  for (size_t i = 0; i < trials.size(); ++i) {
    std::vector<GidPair> pairs = AllPairs(own, hand->cards[i]);
    if (!pairs.empty()) trials[i].pairs = std::move(pairs);
  }
  const auto failed = surveyor.Run(trials, kAllPairsPatience);
  if (!failed.ok()) return failed.status();
  for (size_t i = 0; i < trials.size(); ++i) {
    const Trial& trial = trials[i];
    const Card& peer = hand->cards[i];
    if (trial.best) survey.pairs[trial.card] = trial.pairs[*trial.best];
    // Connecting says what is wrong with GIDs that cannot pair.
    if (trial.best || own.has_faults || peer.has_faults ||
        !CanPair(trial.pairs[0].own, trial.pairs[0].peer)) {
      continue;
    }
    return Error(EHOSTUNREACH, "no address of ", device.name(), " (",
                 Describe(own.gids), ") reaches one of ",
                 group.NameOf(trial.partner), " (", Describe(peer.gids),
                 "); check -d and -x, the routes both ways (`ip route get`), "
                 "the cables and the firewalls");
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Survey> SurveyGids(const Device& device, const Parameters& test,
                                  Group& group,
                                  const std::vector<Card>& cards) {
  const Card own = device.MakeCard(group.own().rank);
  Survey survey;
  std::vector<Trial> trials;
  for (const Card& card : cards) {
    if (NeedsTrial(own, card)) {
      trials.push_back({card.from, survey.pairs.size(), {{own.gid, card.gid}}});
    }
    survey.pairs.push_back({own.gid, card.gid});
  }
  const auto any = SwapCards(group, {.raised = !trials.empty()});
  if (!any.ok()) return any.status();
  survey.sent_packets = any->raised;
  if (!any->raised) return survey;

  Surveyor surveyor(device, test, group);
  const auto failed = surveyor.Run(trials, kFirstPairPatience);
  absl::Status status = failed.status();
  if (status.ok() && *failed) {
    status = TryAllPairs(device, surveyor, group, std::move(trials), survey);
  }
  if (!status.ok()) return status;
  return survey;
}

}  // namespace mrc::perf
