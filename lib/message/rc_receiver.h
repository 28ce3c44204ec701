// The receive queue of a verbs QP: scatters Sends into posted buffers, keeps
// immediates that come early, and says when the sender is owed credit.

#ifndef MRC_MESSAGE_RC_RECEIVER_H_
#define MRC_MESSAGE_RC_RECEIVER_H_

#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <vector>

#include "message/rc_protocol.h"
#include "transport/context.h"
#include "transport/qp_config.h"
#include "transport/upper_layer.h"

namespace mrc::verbs {

class RcReceiver {
 public:
  using Refusal = UpperLayer::Refusal;

  // A sender that has yet to hear of credit may have a full queue on its way.
  static constexpr size_t kMaxEarlyImmediates = 2 * size_t{kMaxQueueDepth};

  // Of `queues`, it uses the domain and the receive depth.
  RcReceiver(const TransportContext& context, const QueueConfig& queues,
             uint32_t max_sges);

  // Forgets every receive, and numbers the next `first`.
  void Restart(ReceiveNumber first);

  PostResult Post(const ReceiveRequest& request);
  bool empty() const { return posted_ == completed_; }
  // Whether Post would complete a receive, or bring credit that is wanted.
  bool AwaitsReceive() const {
    return !early_.empty() || told_.value_or(ReceiveNumber()) < demand_.wanted;
  }

  // A packet of a Send, the end of a Send, and the end of a Write with
  // Immediate. Null means success.
  const Refusal* Scatter(SendAddress address, std::span<const uint8_t> payload);
  const Refusal* OnSend(SendAddress address, Completion completion);
  const Refusal* OnImmediate(const Completion& completion);

  void OnDemand(const Note::Demand& demand) { demand_ = demand; }
  bool OwesGrant() const;
  // Fills in the counts, and takes the peer to have been told.
  void FillGrant(Note::Grant& grant);

  // For a QP that has failed.
  void Flush(Qpn qpn);
  void TakeCompletions(std::vector<Completion>& out);

 private:
  struct Receive {
    uint64_t id = 0;
    uint32_t sge_count = 0;
    WorkStatus failure = WorkStatus::kFlushed;
  };

  size_t SlotOf(ReceiveNumber number) const {
    return number.value() & (receives_.size() - 1);
  }
  std::span<const Sge> BuffersOf(ReceiveNumber number) const;
  const Refusal* CheckFit(ReceiveNumber number, uint64_t size);
  void Complete(Completion completion);

  const RegionTable& regions_;
  AccessGuard& guard_;
  const uint32_t domain_;
  const int32_t depth_;
  const uint32_t max_sges_;
  std::vector<Receive> receives_;
  std::vector<Sge> sges_;
  ReceiveNumber posted_;
  ReceiveNumber completed_;
  std::deque<Completion> early_;
  std::vector<Completion> completions_;

  Note::Demand demand_;
  std::optional<ReceiveNumber> told_;
  QueryNumber answered_;
};

}  // namespace mrc::verbs

#endif  // MRC_MESSAGE_RC_RECEIVER_H_
