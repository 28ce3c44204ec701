// A QP, with a ledger that its completions must agree with.

#ifndef MRC_TESTS_FUZZ_WATCHED_QP_H_
#define MRC_TESTS_FUZZ_WATCHED_QP_H_

#include <deque>
#include <map>
#include <optional>

#include "fuzz/watched_memory.h"

namespace mrc::fuzz {

class WatchedQp {
 public:
  struct Write {
    SharedRegion target;
    uint32_t offset = 0;
    uint32_t size = 0;
    bool valid = false;  // By its target's bounds and access.
    bool signaled = false;
  };

  WatchedQp(sim::Host& host, const QueueConfig& queues, uint32_t cq_size);
  WatchedQp(const WatchedQp&) = delete;
  ~WatchedQp() { engine().qps().Destroy(*qp_); }

  sim::Host& host() const { return host_; }
  // The engine gets a turn afterwards.
  Engine& engine() const;
  Qp& qp() const { return *qp_; }
  Qpn peer_qpn() const { return peer_qpn_; }
  uint64_t successes() const { return successes_; }

  // Takes the QP one state nearer to sending, if it is on the way there.
  void Advance(const ConnectConfig& connect, const SendConfig& send);
  void Reset();
  void AllowRemoteWrite(bool allow);
  // Sets the request's id, and makes that its immediate.
  void PostSend(SendRequest request, const Write& write);
  void PostReceive();

  // Data is checked only if `peer` is given, as forged replies prove nothing.
  void Poll(const WatchedQp* peer);
  // Whether each request has had its completion, if it is due one.
  bool IsQuiet() const;
  void Print() const;

  // As its last SACK had it.
  Psn cack() const { return cack_; }
  void OnSackSent(Psn cack) {
    if (!reuses_psns_) cack_ = std::max(cack_, cack);
  }
  // Each may tell it that its peer has connected again.
  void OnGreeting() { ++highest_generation_; }
  // False if a Write with this PSN cannot be placed, whatever else it holds.
  bool MayPlace(Psn psn) const;
  // Whether it can have come to a generation with this P_Key.
  bool MayHaveChosen(uint16_t pkey) const {
    return pkey > 0x8000 && pkey - 0x8000 <= highest_generation_;
  }

 private:
  void OnSendCompletion(const Completion& completion, bool trusted);
  void OnReceiveCompletion(const Completion& completion, const WatchedQp* peer);
  void CheckOrderOfPlacement() const;

  sim::Host& host_;
  const QueueConfig queues_;
  CompletionQueue send_cq_;
  CompletionQueue receive_cq_;
  Qp* qp_;
  Qpn peer_qpn_;
  Psn cack_;
  std::optional<Psn> first_psn_;
  int highest_generation_ = 0;
  // A SACK that is leaving may then be from before the reset.
  bool reuses_psns_ = false;
  bool writes_allowed_ = true;

  std::map<uint64_t, Write> writes_;  // By id, for ever.
  std::deque<uint64_t> open_sends_;
  std::deque<uint64_t> open_receives_;
  uint64_t next_id_ = 1;
  uint32_t last_immediate_ = 0;
  uint64_t successes_ = 0;
  bool send_failed_ = false;
  bool overflowed_ = false;
};

}  // namespace mrc::fuzz

#endif  // MRC_TESTS_FUZZ_WATCHED_QP_H_
