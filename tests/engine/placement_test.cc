// When bytes become visible, and when buffers are given back.

#include <gmock/gmock.h>

#include "engine/stream.h"

namespace mrc::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using enum WorkStatus;

constexpr size_t kPlacedSize = 64 * 4096;

QpSetup Ordered(bool ordered = true) {
  QpSetup setup;
  setup.queues.ordered_placement = ordered;
  return setup;
}

// Writes data and then a flag, with one plane slow, and says whether a program
// that spins on the flag would find all the data.
bool DataIsThereWithTheFlag(const QpSetup& setup, Region flags,
                            sim::Config config = {}) {
  sim::Simulation sim(std::move(config));
  SetFaults(sim, "plane2:delay=200us");
  Connection link(sim, setup);
  Buffer source(sim.host(0), kPlacedSize),
      data(sim.host(1), kPlacedSize, flags), flag(sim.host(1), 8);
  bool always = true;
  for (size_t round = 1; round <= 8; ++round) {
    source.Randomize(round);
    flag.Clear();
    link.a.Write(source.Slice(0, kPlacedSize), data.address(), data.key());
    link.a.Write(source.Slice(0, 8), flag.address(), flag.key());
    EXPECT_TRUE(sim.RunUntil([&] { return !flag.blank(); }, 1s));
    always &= data.Read(0, kPlacedSize) == source.Read(0, kPlacedSize);
    EXPECT_TRUE(
        sim.RunUntil([&] { return link.a.sends.size() == 2 * round; }, 1s));
    EXPECT_TRUE(data.Read(0, kPlacedSize) == source.Read(0, kPlacedSize));
  }
  return always;
}

TEST(OrderedPlacement, DataIsVisibleBeforeALaterFlag) {
  EXPECT_TRUE(DataIsThereWithTheFlag(Ordered(), {.remote_write = true}));
}

TEST(OrderedPlacement, IsNotImposedOnOtherQps) {
  EXPECT_FALSE(DataIsThereWithTheFlag(Ordered(false), {.remote_write = true}));
}

TEST(OrderedPlacement, HoldsWhenThePoolIsTooSmall) {
  for (const size_t pool : {0, 4}) {
    EXPECT_TRUE(DataIsThereWithTheFlag(Ordered(), {.remote_write = true},
                                       {.max_held_packets = pool}));
  }
}

TEST(OrderedPlacement, AFlagWaitsForDataInARelaxedOrALateRegion) {
  EXPECT_TRUE(DataIsThereWithTheFlag(
      Ordered(), {.remote_write = true, .relaxed_ordering = true}));
  EXPECT_TRUE(
      DataIsThereWithTheFlag(Ordered(), {.remote_write = true, .late = true}));
}

TEST(OrderedPlacement, ARelaxedRegionNeedsNoPool) {
  sim::Simulation sim({.max_held_packets = 0});
  SetFaults(sim, "plane2:delay=10us");
  Connection link(sim, Ordered());
  Buffer source(sim.host(0), kPlacedSize);
  Buffer target(sim.host(1), kPlacedSize,
                {.remote_write = true, .relaxed_ordering = true});
  link.a.Write(source.Slice(0, kPlacedSize), target.address(), target.key());
  sim.RunFor(1ms);
  EXPECT_THAT(Statuses(link.a.sends), ElementsAre(kSuccess));
  EXPECT_GT(link.b.count(QpCounter::kOutOfOrder), 0U);
  EXPECT_EQ(link.b.count(QpCounter::kNacksSent), 0U);
}

TEST(OrderedPlacement, TheLastOfOverlappingWritesWins) {
  for (const bool late : {false, true}) {
    sim::Simulation sim({});
    SetFaults(sim, "plane2:delay=200us,all:loss=2%,all:dup=5%");
    Connection link(sim, Ordered());
    Buffer source(sim.host(0), kPlacedSize),
        target(sim.host(1), kPlacedSize, {.remote_write = true, .late = late});
    source.Randomize(1);
    Bytes expected(kPlacedSize, kBlank);
    Random random(2);
    for (int i = 0; i < 200; ++i) {
      const uint32_t from = random.Below(100000), to = random.Below(30000),
                     size = random.Below(20000);
      link.a.Write(source.Slice(from, size), target.address(to), target.key());
      std::copy_n(source.data() + from, size, &expected[to]);
    }
    sim.RunFor(1s);
    EXPECT_EQ(Statuses(link.a.sends), std::vector(200, kSuccess));
    EXPECT_TRUE(target.Read(0, kPlacedSize) == expected);
  }
}

// Leaves the responder holding every packet of a message but the first.
class HeldPackets : public testing::Test {
 protected:
  HeldPackets() {
    source_.Randomize(1);
    Tap(sim_, [](const fabric::Route&, const wire::Packet& packet) {
      return packet.bth.opcode != wire::Opcode::kWriteOnly;
    });
    link_.a.Write({}, 0, 0);
    link_.a.Write(source_.Slice(0, kPlacedSize), target_.address(),
                  target_.key());
    sim_.RunFor(100us);
    EXPECT_EQ(link_.b.count(QpCounter::kPacketsReceived), 64U);
    sim_.network().set_tap({});
  }
  void TearDown() override { EXPECT_TRUE(target_.blank()); }

  sim::Simulation sim_{{.max_held_packets = 64}};
  Buffer source_{sim_.host(0), kPlacedSize};
  Buffer target_{sim_.host(1), kPlacedSize};
  Connection link_{sim_, Ordered()};
};

TEST_F(HeldPackets, AreNotPlacedInARegionThatHasGone) {
  sim_.host(1).Deregister(target_.key());
  sim_.RunFor(1s);
  EXPECT_THAT(Statuses(link_.a.sends), ElementsAre(kSuccess, kRemoteAccess));
}

TEST_F(HeldPackets, ReturnToThePoolWhenTheirQpFails) {
  link_.b.engine().qps().Fail(link_.b.qp());
  SetFaults(sim_, "plane2:delay=5us");
  Connection next(sim_, Ordered());
  EXPECT_TRUE(
      Stream(sim_, next.a, next.b, {.messages = 8, .depth = 1}).Finish());
  EXPECT_GT(next.b.count(QpCounter::kOutOfOrder), 0U);
  EXPECT_EQ(next.b.count(QpCounter::kNacksSent), 0U);
}

class LatePlacement : public testing::Test {
 protected:
  LatePlacement() {
    source_.Randomize(1);
    link_.b.PostReceives(1);
    link_.a.Write(source_.Slice(0, kPlacedSize), target_.address(),
                  target_.key(), 7);
    sim_.RunFor(400us);
  }

  sim::Simulation sim_{{.placement_delay = 500us}};
  Buffer source_{sim_.host(0), kPlacedSize};
  Buffer target_{
      sim_.host(1), kPlacedSize, {.remote_write = true, .late = true}};
  Connection link_{sim_};
};

TEST_F(LatePlacement, SacksOnArrivalButAcksAndCompletesAfterPlacement) {
  EXPECT_GT(link_.a.count(QpCounter::kSacksReceived), 0U);
  EXPECT_TRUE(target_.blank());
  EXPECT_THAT(link_.a.sends, IsEmpty());
  ASSERT_TRUE(sim_.RunUntil([&] { return !link_.b.receives.empty(); }, 200us));
  EXPECT_TRUE(target_.Read(0, kPlacedSize) == source_.Read(0, kPlacedSize));
  sim_.RunFor(10us);
  EXPECT_THAT(Statuses(link_.a.sends), ElementsAre(kSuccess));
}

TEST_F(LatePlacement, AFenceAfterDeregistrationWaitsForThePlacer) {
  sim_.host(1).Deregister(target_.key());
  link_.b.Destroy();
  Engine& engine = link_.b.engine();
  const Engine::Fence fence = engine.TakeFence();
  EXPECT_FALSE(engine.Passed(fence));
  ASSERT_TRUE(sim_.RunUntil([&] { return engine.Passed(fence); }, 200us));
  target_.Clear();
  sim_.RunFor(10ms);
  EXPECT_TRUE(target_.blank());
}

TEST(LatePlacer, WithoutRoomCostsTimeButNoData) {
  for (const bool ordered : {false, true}) {
    sim::Simulation sim({.placement_slots = 4});
    Connection link(sim, Ordered(ordered));
    EXPECT_TRUE(
        Stream(sim, link.a, link.b, {.messages = 50, .late = true}).Finish());
  }
}

class ZeroCopy : public testing::Test {
 protected:
  ZeroCopy() {
    source_.Randomize(1);
    link_.a.Write(source_.Slice(0, kPlacedSize), target_.address(),
                  target_.key());
  }

  sim::Simulation sim_{{.release_delay = 500us}};
  Buffer source_{sim_.host(0), kPlacedSize, {.zero_copy = true}};
  Buffer target_{sim_.host(1), kPlacedSize};
  Connection link_{sim_};
};

TEST_F(ZeroCopy, ASendCompletesOnlyOnceTheLinkHasReleasedIt) {
  sim_.RunFor(490us);
  EXPECT_TRUE(target_.Read(0, kPlacedSize) == source_.Read(0, kPlacedSize));
  EXPECT_GT(link_.a.count(QpCounter::kAcksReceived), 0U);
  EXPECT_THAT(link_.a.sends, IsEmpty());
  sim_.RunFor(20us);
  EXPECT_THAT(Statuses(link_.a.sends), ElementsAre(kSuccess));
}

TEST_F(ZeroCopy, AFlushWaitsForTheLinkToo) {
  sim_.RunFor(1us);
  link_.a.engine().qps().Fail(link_.a.qp());
  sim_.RunFor(490us);
  EXPECT_THAT(link_.a.sends, IsEmpty());
  sim_.RunFor(20us);
  EXPECT_THAT(Statuses(link_.a.sends), ElementsAre(kFlushed));
}

TEST_F(ZeroCopy, AFenceWaitsForTheLink) {
  sim_.RunFor(1us);
  link_.a.Destroy();
  const Engine::Fence fence = link_.a.engine().TakeFence();
  sim_.RunFor(490us);
  EXPECT_FALSE(link_.a.engine().Passed(fence));
  sim_.RunFor(20us);
  EXPECT_TRUE(link_.a.engine().Passed(fence));
}

TEST_F(ZeroCopy, ARetransmissionGoesByCopy) {
  int resent = 0;
  sim_.network().set_tap([&](const fabric::Route&, wire::TxFrame& frame) {
    if (frame.payload_size == 0) return true;
    const bool again =
        wire::Bth::Read(frame.header + frame.bth_offset).retransmit;
    EXPECT_EQ(frame.kind, again ? wire::PayloadKind::kInline
                                : wire::PayloadKind::kExternal);
    resent += again;
    return again || frame.plane != PlaneId(0);
  });
  sim_.RunFor(100ms);
  EXPECT_GT(resent, 0);
  EXPECT_THAT(Statuses(link_.a.sends), ElementsAre(kSuccess));
}

}  // namespace
}  // namespace mrc::test
