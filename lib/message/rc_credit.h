// What the sending side of a verbs QP knows of its peer's receives, and what it
// asks about them.

#ifndef MRC_MESSAGE_RC_CREDIT_H_
#define MRC_MESSAGE_RC_CREDIT_H_

#include <optional>

#include "base/time.h"
#include "message/rc_protocol.h"
#include "transport/work.h"

namespace mrc::verbs {

class RcCredit {
 public:
  // The value of rnr_retry that means for ever.
  static constexpr int kEndlessRetries = 7;

  explicit RcCredit(ReceiveNumber first) : used_(first) {}

  bool Allows(const SendRequest& request) const;
  // Returns the request as a Write.
  SendRequest Spend(const SendRequest& request);

  // Call, at least at each deadline(), while `request` is the oldest that is
  // held back. False once the peer has had no receive for `retries` of its
  // timer.
  bool Await(const SendRequest& request, int retries, Instant now);
  Instant deadline() const { return wait_ ? wait_->next_query : kNever; }

  const Note::Demand& demand() const { return demand_; }
  void OnGrant(const Note::Grant& grant);

 private:
  struct Wait {
    Instant start;
    Instant next_query;
    // The first query after the retries had run out.
    std::optional<QueryNumber> last_chance{};
  };

  std::optional<Note::Grant> grant_;
  ReceiveNumber used_;
  int reserve_ = 0;  // A Send that leaves no more credit than this asks ahead.
  Note::Demand demand_;
  std::optional<Wait> wait_;
};

}  // namespace mrc::verbs

#endif  // MRC_MESSAGE_RC_CREDIT_H_
