// The sending half of a QP. Its steps are in requester_send.cc,
// requester_replies.cc and requester_timers.cc.

#ifndef MRC_TRANSPORT_REQUESTER_H_
#define MRC_TRANSPORT_REQUESTER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "transport/handshake.h"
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
            SendQueue& queue, Handshake& handshake);

  // Starts the retry timer if requests have come to an idle queue. Posting does
  // not, since the time is not known then.
  void Settle() {
    const bool busy = queue_.first_open() != queue_.end();
    if (busy && !busy_) {
      busy_since_ = connection_.context.now;
      retry_.OnProgress(busy_since_);
    }
    busy_ = busy;
    if (!introduced_) [[unlikely]]
      introduced_ = handshake_.MaySend(oldest_psn());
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

  // `probe` is the one that the SACK answers, if it is known. Returns false if
  // the SACK says nothing but of requests that have completed.
  bool OnSack(const wire::Packet& packet,
              const std::optional<Prober::Probe>& probe);
  void OnNack(const wire::Packet& packet);
  void OnAck(const wire::Packet& packet);

  // The peer left the connection then, or at kNever for good. Returns whether
  // that dooms requests, unless their replies are on their way.
  bool OnPeerLeft(Instant when);
  // It may neither send nor be given replies until the handshake allows.
  bool introduced() const { return introduced_; }
  void OnPeerReconnected() { introduced_ = handshake_.MaySend(oldest_psn()); }
  Psn next_psn() const { return config_.first_psn + window_.end(); }

  Instant deadline() const;
  void OnDeadline();

  const std::optional<Failure>& failure() const { return failure_; }

 private:
  // Packets that take one path.
  struct Burst {
    PathId path;
    int left = 0;
  };

  Psn oldest_psn() const { return config_.first_psn + window_.first(); }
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
  bool IsOpen(PacketIndex index) const;
  void PauseAfterNack(bool trimmed);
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
  std::string WhyNoProgress() const;

  const Connection& connection_;
  const SendConfig config_;
  SendQueue& queue_;
  Handshake& handshake_;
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
  bool introduced_;
  bool awaits_payload_ = false;
  std::unique_ptr<ReadAhead> read_ahead_;  // Null unless there is a GPU.
  // The last packet whose ACK overtook its SACK. With a window of one packet
  // that SACK is the only source of the RTT that the window needs to grow.
  std::optional<PacketIndex> acked_index_;
  PacketRecord acked_record_;

  // While this is set, neither refused packets nor new ones are sent.
  Instant paused_until_ = kNever;
  PacketIndex first_at_progress_ = 0;
  Instant advanced_at_;  // When the oldest packet last became another.

  Instant busy_since_;
  Instant silent_since_;
  Instant last_reply_;  // Or the start of the wait for one.
  Instant answered_at_ = kLongAgo;
  int silences_ = 0;
  std::optional<Failure> failure_;
};

}  // namespace mrc

#endif  // MRC_TRANSPORT_REQUESTER_H_
