// Speeds up programs that trade Writes in turn. Such a program polls until its
// Write completes, and then spins on memory for the reply, which would have to
// wait for the engine's thread. So the completion is kept back until the reply
// is in memory: the program polls a little longer, and so places it itself.

#ifndef MRC_MESSAGE_REPLY_WAIT_H_
#define MRC_MESSAGE_REPLY_WAIT_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "base/time.h"
#include "transport/work.h"

namespace mrc::message {

// `received` is always the QP's count of payload bytes.
class ReplyWait {
 public:
  // A completion is let go after this long without a byte from the peer.
  static constexpr Duration kPatience = 50us;
  // And after this long in any case, as what arrives may be a stream and no
  // reply. The engine's thread would have taken over by then.
  static constexpr Duration kLongest = 4ms;

  // `alone`: it is a plain Write, and nothing else on the QP can complete.
  void OnPost(bool alone, uint64_t received);
  // Takes a completion out of `sends`, or puts it back at the front.
  void Filter(std::vector<Completion>& sends, uint64_t received, Instant now);
  // The next Filter gives back what it has.
  void Cancel() { expected_ = 0; }
  Instant deadline() const { return held_ ? give_up_ : kNever; }

 private:
  std::optional<Completion> held_;
  uint64_t received_at_post_ = 0;
  uint64_t expected_ = 0;  // The size of the last reply; 0 for no wait.
  uint64_t heard_ = 0;
  Instant held_since_;
  Instant give_up_;
  bool was_alone_ = false;
  // Waits in vain grow rarer, in case the reply needs the completion.
  int back_off_ = 0;
  int turns_to_skip_ = 0;
};

}  // namespace mrc::message

#endif  // MRC_MESSAGE_REPLY_WAIT_H_
