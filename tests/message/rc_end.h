// One end of an RC connection on the simulated fabric.

#ifndef MRC_TESTS_MESSAGE_RC_END_H_
#define MRC_TESTS_MESSAGE_RC_END_H_

#include <initializer_list>

#include "engine/harness.h"
#include "message/rc_layer.h"

namespace mrc::test {

inline constexpr Region kReceivable{.local_write = true, .remote_write = true};

// A base of RcEnd, since the layer must outlive the QP.
struct RcLayerOwner {
  RcLayerOwner(sim::Host& host, const QueueConfig& queues,
               verbs::ReceiveNumber first)
      : layer(host.Register({}), queues, queues.max_sges, first) {
    layer.SetRnr(verbs::RcCredit::kEndlessRetries, 12);
  }
  QpSetup Below(QpSetup setup) {
    setup.queues = layer.QueuesBelow();
    setup.queues.layer = &layer;
    return setup;
  }

  verbs::RcLayer layer;
};

class RcEnd : public RcLayerOwner, public Endpoint {
 public:
  RcEnd(sim::Simulation& sim, int host, const QpSetup& setup = {},
        verbs::ReceiveNumber first = {})
      : RcLayerOwner(sim.host(host), setup.queues, first),
        Endpoint(sim, host, Below(setup)) {}

  PostResult Send(uint64_t id, std::initializer_list<Sge> source = {}) {
    return Post({.id = id,
                 .source = source,
                 .signaled = true,
                 .operation = Operation::kSend});
  }
  PostResult Receive(uint64_t id, std::initializer_list<Sge> buffers = {}) {
    return engine().qps().PostReceive(qp(), {id, buffers});
  }
};

}  // namespace mrc::test

#endif  // MRC_TESTS_MESSAGE_RC_END_H_
