// Every rank gives cards to the hub, which passes each to the rank it is for.

#ifndef MRC_PERFTEST_PEERS_CARD_SWAP_H_
#define MRC_PERFTEST_PEERS_CARD_SWAP_H_

#include "absl/status/statusor.h"
#include "peers/group.h"

namespace mrc::perf {

// Every rank must call it. The cards come in the order of their senders.
absl::StatusOr<Cards> SwapCards(Group& group, Cards own);

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_PEERS_CARD_SWAP_H_
