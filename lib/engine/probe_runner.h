// Sends a controller's probes, and matches what comes back: endpoint
// operations, and packets that are source-routed back to this engine.

#ifndef MRC_ENGINE_PROBE_RUNNER_H_
#define MRC_ENGINE_PROBE_RUNNER_H_

#include <cstdint>
#include <functional>
#include <list>
#include <vector>

#include "policy/messages.h"
#include "transport/context.h"
#include "wire/parser.h"

namespace mrc {

class ProbeRunner {
 public:
  // Runs within a turn of the engine.
  using Done = std::function<void(control::ProbeResults)>;

  // Loops are addressed to `loop_qpn`, which no QP has.
  ProbeRunner(TransportContext& context, const Clock& clock, Qpn loop_qpn,
              uint32_t first_id)
      : context_(context),
        clock_(clock),
        loop_qpn_(loop_qpn),
        next_id_(first_id) {}

  void Start(control::ProbePlan plan, Done done);
  // Ends every run now, with the results so far.
  void Abort();

  Instant next_event() const { return next_event_; }
  void OnTimer(PlaneSet carrier);

  // Looks at a frame that reached no QP, and returns whether it is a loop.
  // `packet` is what the parser made of it: only the BTH, if it is not
  // `intact`.
  bool Claim(const wire::RxFrame& frame, const wire::Packet& packet,
             bool intact);

 private:
  struct Run {
    control::ProbePlan plan;
    Done done;
    uint32_t first_id = 0;
    control::ProbeResults results{};
    std::vector<Instant> sent_at{};
    size_t issued = 0;
    uint32_t awaited = 0;
    uint32_t arrivals = 0;
    Instant round_began{};
    Instant due = kLongAgo;
    bool extended = false;
  };

  // Returns whether the run is over.
  bool Advance(Run& run, PlaneSet carrier);
  void Send(const control::Probe& probe, uint32_t id);
  void Record(Run& run, size_t index, PlaneId port, bool intact);

  TransportContext& context_;
  const Clock& clock_;
  const Qpn loop_qpn_;
  uint32_t next_id_;
  std::list<Run> runs_;
  Instant next_event_ = kNever;
};

}  // namespace mrc

#endif  // MRC_ENGINE_PROBE_RUNNER_H_
