// One end of an RC connection on the simulated fabric.

#ifndef MRC_TESTS_MESSAGE_RC_END_H_
#define MRC_TESTS_MESSAGE_RC_END_H_

#include <initializer_list>

#include "engine/harness.h"
#include "message/receives.h"
#include "message/windows.h"

namespace mrc::test {

inline constexpr Region kReceivable{.local_write = true,
                                    .remote_write = true,
                                    .remote_read = true,
                                    .remote_atomic = true,
                                    .takes_windows = true};

// A base of RcEnd, since the windows must outlive the QP.
struct WindowOwner {
  QpSetup WithService(QpSetup setup, message::ReceiveNumber first) {
    if (!setup.service) setup.service.emplace();
    setup.service->max_receive_sges = setup.queues.max_sges;
    setup.service->windows = &windows;
    setup.service->first_receive = first;
    return setup;
  }

  message::Windows windows;
};

class RcEnd : public WindowOwner, public Endpoint {
 public:
  RcEnd(sim::Simulation& sim, int host, const QpSetup& setup = {},
        message::ReceiveNumber first = {})
      : Endpoint(sim, host, WithService(setup, first)) {}

  message::Attributes& attributes() {
    return EntryOf(qp()).service->attributes;
  }
  void SetRnr(uint8_t retries, uint8_t timer) {
    attributes().rnr_retry = retries;
    attributes().min_rnr_timer = timer;
  }

  // These are signalled.
  PostResult PostMessage(message::Request request) {
    request.signaled = true;
    return engine().qps().PostMessage(qp(), request);
  }
  PostResult Read(uint64_t id, std::initializer_list<Sge> into,
                  uint64_t address, uint32_t key) {
    return PostMessage({{.id = id,
                         .source = into,
                         .remote_address = address,
                         .rkey = key,
                         .operation = Operation::kRead}});
  }
  PostResult Add(uint64_t id, const Sge& into, uint64_t address, uint32_t key,
                 uint64_t value) {
    return PostMessage({{.id = id,
                         .source = {&into, 1},
                         .remote_address = address,
                         .rkey = key,
                         .operation = Operation::kFetchAndAdd},
                        false,
                        message::Operands{value, 0}});
  }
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

class Rc : public testing::Test {
 protected:
  static constexpr size_t kSize = 1 << 16;

  Rc() { source_.Randomize(1); }

  void MakeEnds(const QpSetup& setup = {}, uint32_t first_receive = 0) {
    a_.emplace(sim_, 0, setup, message::ReceiveNumber(first_receive));
    b_.emplace(sim_, 1, setup, message::ReceiveNumber(first_receive));
  }
  void Begin(const QpSetup& setup = {}, uint32_t first_receive = 0) {
    MakeEnds(setup, first_receive);
    Connect(*a_, *b_);
  }
  bool Await(const std::vector<Completion>& completions, size_t count,
             Duration limit = 10ms) {
    return sim_.RunUntil([&] { return completions.size() >= count; }, limit);
  }

  sim::Simulation sim_{{}};
  Buffer source_{sim_.host(0), kSize, kReceivable};
  Buffer target_{sim_.host(1), kSize, kReceivable};
  std::optional<RcEnd> a_;
  std::optional<RcEnd> b_;
};

}  // namespace mrc::test

#endif  // MRC_TESTS_MESSAGE_RC_END_H_
