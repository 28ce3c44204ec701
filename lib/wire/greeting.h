// What two libmrc QPs say about their connection. It is no part of MRC, and
// goes only to a QP that has sent a marked probe. spec/additions.md has the
// layout.

#ifndef MRC_WIRE_GREETING_H_
#define MRC_WIRE_GREETING_H_

#include <cstddef>
#include <cstdint>

#include "wire/headers.h"

namespace mrc::wire {

struct Greeting {
  static constexpr size_t kSize = 32;
  // An opcode that MRC does not assign, under a P_Key that others drop.
  static constexpr Opcode kOpcode{0xDF};
  static constexpr uint16_t kPkey = 0xFFFE;

  // Of the sender's QP.
  enum class State : uint8_t { kConnected, kElsewhere, kFailed, kDestroyed };

  static bool Follows(const Bth& bth) {
    return bth.opcode == kOpcode && bth.pkey == kPkey;
  }
  static Bth BthTo(Qpn qpn) {
    return {.opcode = kOpcode, .pkey = kPkey, .dest_qpn = qpn};
  }
  static Greeting Read(const uint8_t* at);
  uint8_t* Write(uint8_t* at) const;

  State state{};
  Qpn source{};
  bool wants_reply = false;
  Psn next_psn{};  // After the highest that has arrived.
  // The sender's generation as it connected, its present one, and the latest of
  // the receiver's that it knows.
  uint32_t born = 0;
  uint32_t generation = 0;
  uint32_t echo = 0;
  // How many connections in a row it has had to the receiver's QP, and left.
  uint32_t times_left = 0;
  Duration since_leaving{};  // The last of those.
};

}  // namespace mrc::wire

#endif  // MRC_WIRE_GREETING_H_
