// The QPs that need their engine: those that something has happened to, those
// that wait, and those with a timer. An idle QP is on no list.

#ifndef MRC_ENGINE_ACTIVE_QPS_H_
#define MRC_ENGINE_ACTIVE_QPS_H_

#include <utility>
#include <vector>

#include "engine/path_monitor.h"
#include "engine/scheduler.h"

namespace mrc {

class ActiveQps {
 public:
  ActiveQps(const TransportContext& context, Scheduler& scheduler,
            PathMonitor& monitor)
      : context_(context), scheduler_(scheduler), monitor_(monitor) {}

  // So that a turn cannot run out of memory here.
  void Reserve(size_t qps, size_t send_depth);

  // Something has happened to the QP, so Settle must follow.
  void Touch(EngineQp& qp) {
    if (!std::exchange(qp.touched, true)) touched_.push_back(&qp);
  }
  bool any_touched() const { return !touched_.empty(); }
  // Has the touched QPs reply and complete, and schedules what they do next.
  void Settle();
  void Remove(EngineQp& qp);
  void RunTimers();
  // Touches those that wait for a GPU, or for the link to release a buffer.
  void TouchWaiting();
  Instant deadline() const;

  // After running out of memory, the engine rests for a while.
  void Rest();
  Instant rest_until() const { return rest_until_; }

 private:
  void Settle(EngineQp& qp);
  bool Publish(EngineQp& qp);

  const TransportContext& context_;
  Scheduler& scheduler_;
  PathMonitor& monitor_;
  TimerHeap<EngineQp> timers_;
  std::vector<EngineQp*> touched_;
  std::vector<EngineQp*> waiting_;
  std::vector<Completion> completions_;
  Instant rest_until_ = kLongAgo;
};

}  // namespace mrc

#endif  // MRC_ENGINE_ACTIVE_QPS_H_
