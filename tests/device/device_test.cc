// Several engines on one device, and the life of a QP.

#include <gmock/gmock.h>

#include <set>

#include "engine/stream.h"

namespace mrc::test {
namespace {

TEST(TwoEngines, EachGetsOnlyItsOwnQpsFrames) {
  sim::Simulation sim({.engines_per_host = 2});
  SetFaults(sim, "all:loss=1%");
  Endpoint a0(sim, 0), a1(sim, 0, {.engine = 1}), b0(sim, 1),
      b1(sim, 1, {.engine = 1});
  Connect(a0, b1);
  Connect(a1, b0);
  EXPECT_EQ(a0.qp().qpn().engine(), 0);
  EXPECT_EQ(a1.qp().qpn().engine(), 1);
  Stream first(sim, a0, b1, {.messages = 200}),
      second(sim, a1, b0, {.messages = 200});
  EXPECT_TRUE(first.Finish());
  EXPECT_TRUE(second.Finish());
  for (Endpoint* end : {&a0, &a1, &b0, &b1}) {
    EXPECT_EQ(end->engine().reporter().counters[EngineCounter::kUnknownQp], 0U);
  }
}

TEST(TwoEngines, APortStatusUpdateReachesTheEngineThatDoesNotOwnQp2) {
  sim::Simulation sim({.engines_per_host = 2});
  Connection link(sim, {.engine = 1});
  Stream stream(sim, link.a, link.b);
  SetFaults(sim, "plane4/host1:down@20us-200us");
  sim.RunFor(50us);
  EXPECT_EQ(link.Paths().planes[4].state, PathState::kDown);
  sim.RunFor(200us);
  EXPECT_NE(link.Paths().planes[4].state, PathState::kDown);
  EXPECT_TRUE(stream.Finish());
}

TEST(QpLife, AQpCanWriteToItsOwnHost) {
  sim::Simulation sim({});
  Connection link(sim, {}, 0, 0);
  EXPECT_TRUE(Stream(sim, link.a, link.b, {.messages = 20}).Finish());
}

TEST(QpLife, AStateChangeOutOfTurnChangesNothing) {
  sim::Simulation sim({});
  Endpoint end(sim, 0);
  EXPECT_FALSE(end.engine()
                   .qps()
                   .Connect(end.qp(), {.peer = sim.host(1).address()})
                   .ok());
  EXPECT_EQ(end.engine().qps().PostReceive(end.qp(), {}),
            PostResult::kWrongState);
  EXPECT_TRUE(end.engine().qps().Init(end.qp()).ok());
  EXPECT_FALSE(end.engine().qps().StartSending(end.qp(), {}).ok());
  EXPECT_EQ(end.qp().state(), QpState::kInit);
}

TEST(QpLife, AResetInMidTransferLeavesAQpThatConnectsAfresh) {
  sim::Simulation sim({});
  Connection link(sim);
  SetFaults(sim, "all:loss=5%");
  {
    const Stream abandoned(sim, link.a, link.b);
    sim.RunFor(30us);
    for (Endpoint* end : {&link.a, &link.b})
      end->engine().qps().Reset(end->qp());
    sim.RunFor(1ms);
  }
  EXPECT_TRUE(link.Paths().paths.empty());
  Connect(link.a, link.b);
  EXPECT_TRUE(Stream(sim, link.a, link.b, {.messages = 50}).Finish());
}

TEST(QpLife, ANumberIsNotSoonReused) {
  sim::Simulation sim({});
  std::set<uint32_t> numbers;
  for (int i = 0; i < 2000; ++i) {
    EXPECT_TRUE(numbers
                    .insert(Endpoint(sim, 0, {.queues = {}, .cq_size = 1})
                                .qp()
                                .qpn()
                                .value())
                    .second);
  }
}

TEST(QpLife, DataSentBeforeThePeerConnectsArrivesOnceItDoes) {
  sim::Simulation sim({});
  Endpoint a(sim, 0), b(sim, 1);
  a.ConnectTo(b.host().address(), b.qp().qpn(), Psn());
  Stream stream(sim, a, b, {.messages = 20, .immediate_share = 0});
  sim.RunFor(50ms);
  b.ConnectTo(a.host().address(), a.qp().qpn(), Psn());
  EXPECT_TRUE(stream.Finish());
}

TEST(QpLife, AnIdleConnectionLetsItsEnginesSleep) {
  sim::Simulation sim({});
  Connection link(sim);
  EXPECT_TRUE(Stream(sim, link.a, link.b, {.messages = 20}).Finish());
  sim.RunFor(10s);
  for (Endpoint* end : {&link.a, &link.b})
    EXPECT_EQ(end->engine().NextDeadline(), kNever);
}

}  // namespace
}  // namespace mrc::test
