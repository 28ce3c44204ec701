// Serves, in turn, the QPs that have something to send and an open window
// (8.3).

#ifndef MRC_ENGINE_SCHEDULER_H_
#define MRC_ENGINE_SCHEDULER_H_

#include "engine/entries.h"

namespace mrc {

// Peers take turns, and so do the QPs of a peer. A peer whose window is closed
// leaves the queue with all its QPs, so they cost nothing until it opens.
class Scheduler {
 public:
  // Call after anything has happened to a QP.
  void Update(EngineQp& qp) {
    if (qp.peer == nullptr) return;
    if (!qp.ready.queued && qp.HasPacketToSend()) qp.peer->ready_qps.Push(qp);
    Update(*qp.peer);
  }
  void Update(EnginePeer& peer) {
    if (peer.ready_qps.empty() || !peer.congestion->IsOpen()) return;
    if (peers_.empty()) starved_ = false;
    peers_.Push(peer);
  }

  void Remove(EngineQp& qp) {
    qp.peer->ready_qps.Remove(qp);
    if (qp.peer->ready_qps.empty()) peers_.Remove(*qp.peer);
  }

  bool HasReady() const { return !peers_.empty(); }
  // Whether Run would send. If only the ports' room is lacking, the link says
  // when to try again.
  bool CanSend() const { return !peers_.empty() && !starved_; }

  // Sends at most `budget` packets. Calls served(qp) for each QP given a turn.
  template <typename Served>
  void Run(int budget, const TransportContext& context, const Served& served) {
    const int full_budget = budget;
    size_t refusals = 0;
    while (budget > 0 && refusals < peers_.size() &&
           !context.ports_with_room().empty()) {
      EnginePeer& peer = peers_.Pop();
      EngineQp& qp = peer.ready_qps.Pop();
      const bool yields = !peer.ready_qps.empty() || !peers_.empty();
      int sent = 0;
      if (qp.HasPacketToSend()) qp.Try([&] { sent = qp.Send(budget, yields); });
      budget -= sent;
      served(qp);
      Update(qp);
      const bool refused = sent == 0 && qp.ready.queued && peer.ready.queued;
      refusals = refused ? refusals + 1 : 0;
    }
    starved_ = budget == full_budget && !peers_.empty();
  }

 private:
  ReadyQueue<EnginePeer> peers_;
  bool starved_ = false;
};

}  // namespace mrc

#endif  // MRC_ENGINE_SCHEDULER_H_
