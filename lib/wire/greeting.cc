#include "wire/greeting.h"

namespace mrc::wire {

Greeting Greeting::Read(const uint8_t* at) {
  return {.state = State{at[0]},
          .source = Qpn(Load32(at)),
          .wants_reply = (at[4] & 1) != 0,
          .next_psn = Psn(Load32(at + 4)),
          .born = Load32(at + 8),
          .generation = Load32(at + 12),
          .echo = Load32(at + 16),
          .times_left = Load32(at + 20),
          // Without its top bits, it cannot make a time wrap.
          .since_leaving = Duration(Load64(at + 24) & UINT64_MAX >> 3)};
}

uint8_t* Greeting::Write(uint8_t* at) const {
  Store32(at, static_cast<uint32_t>(state) << 24 | source.value());
  Store32(at + 4, uint32_t{wants_reply} << 24 | next_psn.value());
  Store32(at + 8, born);
  Store32(at + 12, generation);
  Store32(at + 16, echo);
  Store32(at + 20, times_left);
  Store64(at + 24, since_leaving.count());
  return at + kSize;
}

}  // namespace mrc::wire
