// What one peer does leaves the others their share.

#include <list>

#include "engine/stream.h"

namespace mrc::test {
namespace {

// Host 1 places in order, with a pool of 64 packets.
class SharedPool : public testing::Test {
 protected:
  static constexpr size_t kSize = 64 * wire::kMaxMtu;

  static QpSetup Ordered() {
    QpSetup setup;
    setup.queues.ordered_placement = true;
    return setup;
  }

  // Fills the pool from `host`, with packets that wait for one that is lost.
  Connection& Stall(int host) {
    Connection& link = stalled_.emplace_back(sim_, Ordered(), host, 1);
    Buffer& source = sources_.emplace_back(sim_.host(host), kSize);
    source.Randomize(1);
    Tap(sim_, [this](const fabric::Route&, const wire::Packet& packet) {
      return packet.bth.opcode != wire::Opcode::kWriteOnly ||
             packet.write.address != kLost;
    });
    link.a.Write({}, kLost, 0);
    link.a.Write(source.Slice(0, kSize), target_.address(), target_.key());
    sim_.RunFor(200us);
    EXPECT_EQ(link.b.count(QpCounter::kPacketsReceived), 64U);
    return link;
  }

  // How many packets a healthy QP from `host` has refused.
  uint64_t RefusalsOfAHealthyQp(int host, uint32_t size) {
    SetFaults(sim_, "plane2:delay=5us");
    Connection link(sim_, Ordered(), host, 1);
    EXPECT_TRUE(Stream(sim_, link.a, link.b,
                       {.messages = 8, .sizes = {size}, .depth = 1})
                    .Finish());
    EXPECT_GT(link.b.count(QpCounter::kOutOfOrder), 0U);
    return link.b.count(QpCounter::kNacksSent);
  }

  static constexpr uint64_t kLost = 0x1057;
  sim::Simulation sim_{{.hosts = 3, .max_held_packets = 64}};
  Buffer target_{sim_.host(1), kSize};
  std::list<Buffer> sources_;
  std::list<Connection> stalled_;
};

TEST_F(SharedPool, APeerThatFillsItLeavesAnotherItsShare) {
  Stall(0);
  EXPECT_EQ(RefusalsOfAHealthyQp(2, kSize / 2), 0U);
}

TEST_F(SharedPool, StalledQpsSoonStopCountingAndCanStillFinish) {
  for (int i = 0; i < 12; ++i) {
    Stall(0);
    sim_.RunFor(110ms);
  }
  EXPECT_EQ(RefusalsOfAHealthyQp(0, kSize), 0U);
  sim_.network().set_tap({});
  sim_.RunFor(1s);
  for (Connection& link : stalled_) {
    EXPECT_EQ(Statuses(link.a.sends), std::vector(2, WorkStatus::kSuccess));
  }
  EXPECT_TRUE(target_.Read(0, kSize) == sources_.front().Read(0, kSize));
}

TEST_F(SharedPool, ASenderThatReturnsAfterAnHourGetsAnErrorAndNoSuccess) {
  Connection& link = Stall(0);
  sim_.host(0).Pause(3660s);
  sim_.network().set_tap({});
  sim_.RunFor(3720s);
  ASSERT_EQ(link.a.sends.size(), 2U);
  EXPECT_EQ(link.a.sends[0].status, WorkStatus::kRemoteOperation);
  EXPECT_TRUE(target_.blank());
}

TEST(PortStatus, OnlyAChangeByAConnectedPeerMakesEnginesLook) {
  PeerPorts peer_ports;
  const IpAddress peer = *IpAddress::Parse("fd00::1");
  const IpAddress stranger = *IpAddress::Parse("fd00::2");
  const Instant start{};
  const PlaneSet down(1);
  peer_ports.Add(peer);
  peer_ports.Post(stranger, down, start);
  EXPECT_EQ(peer_ports.version(), 0U);
  peer_ports.Add(stranger);
  EXPECT_TRUE(peer_ports.Find(stranger, start).down.empty());

  peer_ports.Post(peer, down, start);
  peer_ports.Post(peer, down, start + 900ms);
  EXPECT_EQ(peer_ports.version(), 1U);
  EXPECT_EQ(peer_ports.Find(peer, start + 1500ms).down, down);
}

}  // namespace
}  // namespace mrc::test
