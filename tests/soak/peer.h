// A process of the soak.

#ifndef MRC_TESTS_SOAK_PEER_H_
#define MRC_TESTS_SOAK_PEER_H_

#include <cstdint>

#include "soak/board.h"

namespace mrc::test {

// Opens mrc0, and keeps making and ending connections to the other peers until
// the board says that the soak is ending.
void RunPeer(Board& board, PeerId self, uint64_t seed);

}  // namespace mrc::test

#endif  // MRC_TESTS_SOAK_PEER_H_
