// RC's Send, receive and receiver-not-ready retry, on top of an MRC QP.

#ifndef MRC_MESSAGE_RC_LAYER_H_
#define MRC_MESSAGE_RC_LAYER_H_

#include <atomic>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "message/rc_credit.h"
#include "message/rc_receiver.h"
#include "message/reply_wait.h"
#include "transport/send_queue.h"
#include "transport/upper_layer.h"

namespace mrc::verbs {

// A request that lacks credit waits here, with all that follow it, and not in
// the QP's own queue: notes to the peer must be able to pass it.
class RcLayer final : public UpperLayer {
 public:
  // `queues` are those that the program sees. With a `first` above 0, it starts
  // as if each end had used that many receives; its peer must do the same.
  RcLayer(uint32_t key, const QueueConfig& queues, uint32_t max_receive_sges,
          ReceiveNumber first = {});

  // These may be called from any thread; the rest run within the engine.
  QueueConfig QueuesBelow() const;
  // Takes the codes of ibv_qp_attr.
  void SetRnr(uint8_t rnr_retry, uint8_t min_rnr_timer);
  // How many more requests the send queue takes.
  uint32_t room() const { return room_.load(std::memory_order_relaxed); }

  void Start(Qp& qp) override;
  PostResult PostSend(const SendRequest& request) override;
  PostResult PostReceive(const ReceiveRequest& request) override {
    return receiver_->Post(request);
  }
  bool AwaitsReceive() const override { return receiver_->AwaitsReceive(); }
  const Refusal* Place(uint32_t rkey, uint64_t address,
                       std::span<const uint8_t> payload) override;
  const Refusal* OnImmediate(uint32_t rkey, uint64_t address,
                             const Completion& completion) override;
  void Settle(std::vector<Completion>& sends,
              std::vector<Completion>& receives) override;
  Instant deadline() const override;

 private:
  uint32_t RequestsBelow() const;
  uint32_t RequestsWaiting() const { return waiting_ ? waiting_->held() : 0; }
  uint64_t BytesReceived() const;
  void UpdateRoom();
  void RemoveNotes(std::vector<Completion>& sends);
  void Release(std::vector<Completion>& sends);
  void SendNote();
  void Flush(std::vector<Completion>& sends);

  const QueueConfig queues_;
  const uint32_t max_receive_sges_;
  const ReceiveNumber first_;
  std::atomic<uint8_t> rnr_retry_ = 0;
  std::atomic<uint8_t> min_rnr_timer_ = 0;
  std::atomic<uint32_t> room_ = 0;

  Qp* qp_ = nullptr;
  std::optional<RcReceiver> receiver_;
  RcCredit credit_{first_};
  ReplyWait reply_wait_;
  std::optional<SendQueue> waiting_;  // Made when it is first needed.
  Note::Demand demand_sent_;
  uint32_t notes_below_ = 0;
  // Why the QP failed, if no request of the program's has said so yet.
  std::optional<WorkStatus> failure_;
};

}  // namespace mrc::verbs

#endif  // MRC_MESSAGE_RC_LAYER_H_
