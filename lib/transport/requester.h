// The sending half of a QP. Its steps are in requester_send.cc,
// requester_replies.cc and requester_timers.cc.

#ifndef MRC_TRANSPORT_REQUESTER_H_
#define MRC_TRANSPORT_REQUESTER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "transport/loss_detector.h"
#include "transport/read_ahead.h"
#include "transport/retry_timer.h"
#include "transport/send_queue.h"
#include "wire/parser.h"

namespace mrc {

class Requester {
 public:
  // The QP must now fail, and give `status` to its first open request.
  struct Failure {
    WorkStatus status;
    std::string cause;
  };

  Requester(const Connection& connection, const SendConfig& config,
            SendQueue& queue);

  // Starts the retry timer if requests have come to an idle queue. Posting does
  // not, since the time is not known then.
  void Settle() {
    const bool busy = queue_.first_open() != queue_.end();
    if (busy && !busy_) retry_.OnProgress(connection_.context.now);
    busy_ = busy;
    if (awaits_payload_) awaits_payload_ = HasPacket() && !StageNext();
  }
  // Whether its next packet waits for a GPU.
  bool AwaitsPayload() const { return awaits_payload_; }

  void RestartRetryTimer() { retry_.OnProgress(connection_.context.now); }
  void SetRetryPolicy(const std::optional<RetryPolicy>& policy) {
    retry_ = RetryTimer(policy, connection_.context.settings.strict);
    RestartRetryTimer();
  }

  // Whether Send would send, given room in the congestion window and the ports.
  bool HasPacketToSend();
  // Sends at most `limit` packets, retransmissions first, and returns how many.
  // If other QPs will be served next, `yields` has the last one ask for a SACK.
  int Send(int limit, bool yields);

  // `probe` is the one that the SACK answers, if it is known.
  void OnSack(const wire::Packet& packet,
              const std::optional<Prober::Probe>& probe);
  void OnNack(const wire::Packet& packet);
  void OnAck(const wire::Packet& packet);

  Instant deadline() const;
  void OnDeadline();

  const std::optional<Failure>& failure() const { return failure_; }

 private:
  // Packets that take one path.
  struct Burst {
    PathId path;
    int left = 0;
  };

  bool HasPacket();
  bool StageNext();
  bool MayResend();
  bool MaySendNew() const;
  bool ChoosePath(Burst& burst);
  int SendNew(Burst& burst, int limit, bool yields);
  bool StartRequest();
  int SendMiddle(Burst& burst, int most, uint32_t size);
  void Record(PathId path, uint32_t size);
  bool Resend(PathId path);
  bool ChaseAck(PathId path);
  uint32_t Emit(uint32_t number, PacketIndex index, PathId path,
                bool retransmit);
  void OnUnreadable(uint32_t number);

  PacketIndex IndexOf(Psn psn) const;
  std::optional<Duration> RttOf(const PacketRecord& record,
                                const wire::Packet& packet,
                                std::optional<PathId> path);
  void NoteArrival(const PacketRecord& record, bool was_lost,
                   Instant& evidence);
  void JudgeDelay(const PacketRecord& record);
  void OnProgress();
  void OnNak(const wire::Packet& packet, PacketIndex index);
  void FinishThrough(PacketIndex end, uint32_t at_most);

  bool AwaitsReply() const;
  bool AwaitsOnlyAck() const;
  bool MayHaveLostBurst() const;
  Instant SilenceDeadline() const;
  void OnSilence();
  void OnRetryTimer();

  const Connection& connection_;
  const SendConfig config_;
  SendQueue& queue_;
  PacketWindow window_;
  BytesInFlight bytes_;
  RetryTimer retry_;
  LossDetector losses_;

  const int burst_length_;
  int window_limit_;  // In packets: the responder's MPR.
  // The first request that has not been sent in full, and its bytes that have.
  uint32_t next_request_ = 0;
  uint32_t next_offset_ = 0;
  int immediates_in_flight_ = 0;
  // The first request whose buffer could not be read. It fails in its turn.
  std::optional<uint32_t> unreadable_;
  // A SACKed packet must be repeated to draw the ACK that was lost.
  bool chase_ack_ = false;
  bool busy_ = false;
  bool awaits_payload_ = false;
  std::unique_ptr<ReadAhead> read_ahead_;  // Null unless there is a GPU.
  // The last packet whose ACK overtook its SACK. With a window of one packet
  // that SACK is the only source of the RTT that the window needs to grow.
  std::optional<PacketIndex> acked_index_;
  PacketRecord acked_record_;

  Instant silent_since_;
  Instant last_reply_;  // Or the start of the wait for one.
  Instant answered_at_ = kLongAgo;
  int silences_ = 0;
  std::optional<Failure> failure_;
};

}  // namespace mrc

#endif  // MRC_TRANSPORT_REQUESTER_H_
