// What the soak's supervisor and its peers share, in memory that they inherit.

#ifndef MRC_TESTS_SOAK_BOARD_H_
#define MRC_TESTS_SOAK_BOARD_H_

#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <string>

#include "absl/strings/str_cat.h"
#include "api/rig.h"
#include "base/time.h"
#include "os/steady_clock.h"
#include "soak/footprint.h"

namespace mrc::test {

// The first peers live to the end, and the others are killed over and over.
inline constexpr int kSurvivors = 2;
inline constexpr int kPeers = 4;
// A peer has a thread for each: one uses mrc.h, and the other verbs.
inline constexpr int kLanes = 2;

// A fault in the soak's own peers, to show that a check can fail.
enum class Sabotage : uint8_t {
  kNone,
  kByte,
  kLength,
  kRead,
  kAtomic,
  kRequest,
  kCall,
  kMemory,
  kDescriptor,
  kMapping,
};

struct PeerId {
  int slot = 0;
  // Odd while the slot has a process. It rises before that is killed.
  uint32_t life = 0;
};

// Goes between the same lane of two peers, through a pipe.
struct Letter {
  enum class Kind : uint8_t { kOffer, kAccept, kBye };

  Kind kind;
  uint64_t connection;
  PeerId from;
  PeerId to;
  Address target{};
  Address tape{};
};

struct Board {
  struct Lane {
    std::array<int, 2> pipe;
    std::atomic<Instant> last_turn;
    std::atomic<int> passing_connections;
  };
  struct Peer {
    std::atomic<uint32_t> life;
    std::array<Lane, kLanes> lanes;
    // The supervisor sets it, and the peer clears it once it has written these.
    std::atomic<bool> asked;
    Footprint footprint;
    uint64_t retransmits;
  };

  bool IsAlive(PeerId id) const {
    return id.life % 2 == 1 && peers[id.slot].life == id.life;
  }

  // Fixed before there is a peer.
  Sabotage sabotage;
  bool fills_quarantine;
  Duration patience;  // To make no progress for this long is to hang.

  // Only the survivors' lasting connections are to be open.
  std::atomic<bool> resting;
  std::atomic<bool> ending;
  std::array<Peer, kPeers> peers;

  std::atomic<uint64_t> verified_bytes;
  std::atomic<uint64_t> reads;
  std::atomic<uint64_t> atomics;
  std::atomic<uint64_t> sends;
  std::atomic<uint64_t> qps;
  std::atomic<uint64_t> regions;
  std::atomic<uint64_t> qps_that_outlived_a_peer;
  std::atomic<uint64_t> qps_that_gave_up;
};

inline Instant Now() { return SteadyClock().Now(); }

// Ends the process at once, since its other threads may be stuck.
template <typename... Parts>
[[noreturn]] void Fail(const Parts&... parts) {
  std::fflush(stdout);
  std::fputs(absl::StrCat("FAILED: ", parts..., "\n").c_str(), stderr);
  _exit(1);
}

}  // namespace mrc::test

#endif  // MRC_TESTS_SOAK_BOARD_H_
