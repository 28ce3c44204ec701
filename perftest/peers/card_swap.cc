#include "peers/card_swap.h"

#include <algorithm>
#include <cerrno>
#include <utility>
#include <vector>

#include "base/error.h"

namespace mrc::perf {
namespace {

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
  std::vector<Cards> hands(
      all->size(), {.least_mtu = least->least_mtu,
                    .most_mtu = most->least_mtu,
                    .raised = std::ranges::any_of(*all, &Cards::raised)});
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

}  // namespace

absl::StatusOr<Cards> SwapCards(Group& group, Cards own) {
  if (group.is_hub()) return DealCards(group, std::move(own));
  group.SendToAll(own);
  auto dealt = group.Collect<Cards>();
  if (!dealt.ok()) return dealt.status();
  return std::move(dealt->front());
}

}  // namespace mrc::perf
