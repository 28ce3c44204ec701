#include <gmock/gmock.h>
#include <rte_ethdev.h>
#include <rte_malloc.h>

#include <atomic>
#include <numeric>
#include <thread>

#include "absl/strings/str_replace.h"
#include "link/dpdk/dpdk_link.h"
#include "link/dpdk/driver_double.h"
#include "link/dpdk/memif_fixture.h"
#include "link/dpdk/poll_timer.h"

namespace mrc::test {
namespace {

using dpdk::DpdkLink;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

using DpdkDataPath = MemifFixture;

TEST(PollTimer, SleepsLongOnlyAfterALongSilence) {
  EXPECT_EQ(dpdk::PollTimer::After(10us, 20us), 15us);
  EXPECT_EQ(dpdk::PollTimer::After(1ms, 10ms), 1ms);
  EXPECT_EQ(dpdk::PollTimer::After(1ms, 48ms), 3ms);
  EXPECT_EQ(dpdk::PollTimer::After(16ms, 60s), 16ms);
}

TEST_F(DpdkDataPath, DescribesItsPorts) {
  Connect();
  const LinkInfo& info = client_->info();
  EXPECT_EQ(info.planes, kPlanes);
  EXPECT_EQ(info.address.ToString(), "fd00::2");
  EXPECT_EQ(info.max_mtu, 4096);
  EXPECT_GT(info.rate, Rate());
  EXPECT_LE(info.rate, Rate::Gbps(100));
  EXPECT_NE(info.ports[0].own, info.ports[1].own);
  EXPECT_THAT(info.ports[0].next_hop, testing::Each(0xFF));
}

// rte_eth_rx_burst's documentation asks for this, "to work with any driver".
TEST_F(DpdkDataPath, AsksADriverOnlyForMultiplesOfEightFrames) {
  DeviceConfig config = Config("client");
  config.dpdk.ports = {"net_ring_eights"};
  config.transport.plan.planes = 1;
  const Host host = TryOpen(config).value();
  uint16_t port = 0;
  ASSERT_EQ(rte_eth_dev_get_port_by_name("net_ring_eights", &port), 0);
  const rte_eth_rxtx_callback* check = rte_eth_add_rx_callback(
      port, 0,
      [](uint16_t, uint16_t, rte_mbuf**, uint16_t count, uint16_t asked,
         void*) {
        EXPECT_EQ(asked % 8, 0);
        return count;
      },
      nullptr);
  ASSERT_NE(check, nullptr);

  std::vector<uint32_t> psns(100);
  std::iota(psns.begin(), psns.end(), 0);
  for (const uint32_t psn : psns) Send(host, {.psn = psn});
  // These leave frames over, so that the next batch ends in mid-burst.
  std::array<wire::RxFrame, 3> few;
  ASSERT_EQ(host->link(0).Receive(few, now_), few.size());
  host->link(0).Release();
  EXPECT_THAT(DrainPsns(host),
              testing::ElementsAreArray(psns.begin() + 3, psns.end()));
  rte_eth_remove_rx_callback(port, 0, check);
  rte_free(const_cast<rte_eth_rxtx_callback*>(check));
}

TEST_F(DpdkDataPath, SetsTheMtuAndDoesWithoutJumboFramesIfRefused) {
  DeviceConfig config = Config("client");
  config.dpdk.ports = {"net_null_mtu"};
  config.transport.plan.planes = 1;
  for (const int answer : {0, -ENOTSUP, -EINVAL}) {
    std::vector<int> asked;
    DriverDouble driver;
    driver.set_mtu = [&](uint16_t mtu) {
      asked.push_back(mtu);
      return mtu > 1500 ? answer : 0;
    };
    const absl::StatusOr<Host> host = TryOpen(config);
    ASSERT_TRUE(host.ok()) << host.status();
    const bool refused = answer == -EINVAL;
    EXPECT_EQ((*host)->info().max_mtu, refused ? 1024 : 4096);
    EXPECT_EQ(asked, refused ? std::vector({4262, 1500}) : std::vector({4262}));
  }
}

TEST_F(DpdkDataPath, RefusesAPeerThatItCanNeverReach) {
  const Host host = Open("server");
  const auto check = [&](const char* peer) {
    return std::string(host->CheckPeer(*IpAddress::Parse(peer)).message());
  };
  EXPECT_EQ(check("fd00::2"), "");
  EXPECT_THAT(check("10.0.0.2"), HasSubstr("IP version"));
  EXPECT_THAT(check("fd00::1"), HasSubstr("is this device"));
}

TEST_F(DpdkDataPath, CarriesEverySizeOnEveryPlaneInBothDirections) {
  Connect();
  for (const auto& [from, to] :
       {std::pair(&client_, &server_), std::pair(&server_, &client_)}) {
    for (int plane = 0; plane < kPlanes; ++plane) {
      for (const size_t size : {0, 1, 2, 3, 5, 1023, 4095, 4096}) {
        const Write write = {.plane = plane, .psn = 7, .size = size};
        Send(*from, write);
        const std::vector<Arrival> arrivals = Drain(*to);
        ASSERT_EQ(arrivals.size(), 1);
        EXPECT_EQ(arrivals[0].result, wire::ParseResult::kOk);
        EXPECT_EQ(arrivals[0].plane.index(), plane);
        EXPECT_EQ(arrivals[0].payload, PayloadOf(write));
      }
    }
  }
  EXPECT_EQ(BuffersInUse(), 0);
}

TEST_F(DpdkDataPath, ABusyPortDoesNotStarveTheOthers) {
  Connect();
  for (int i = 0; i < kRingSlots; ++i) Send(client_, {.plane = 0});
  for (int plane = 1; plane < kPlanes; ++plane) Send(client_, {.plane = plane});
  PlaneSet seen;
  for (const Arrival& arrival : ReceiveBatch(server_)) {
    seen.insert(arrival.plane);
  }
  EXPECT_EQ(seen.size(), kPlanes);
}

TEST_F(DpdkDataPath, ReleasesAnExternalPayloadAtOnce) {
  Connect();
  Bytes payload(100, 0xAB);
  wire::TxFrame frame = Frame(client_, {.size = payload.size()});
  frame.payload = payload.data();
  frame.kind = wire::PayloadKind::kExternal;
  client_->link(0).Send({&frame, 1}, now_);
  EXPECT_EQ(client_->link(0).Poll(now_).externals_released, 1);
  std::ranges::fill(payload, 0);
  EXPECT_EQ(Drain(server_).at(0).payload, Bytes(100, 0xAB));
}

TEST_F(DpdkDataPath, APortThatRefusesFramesKeepsABoundedBacklog) {
  Connect();
  constexpr uint32_t kSent = 5000;  // More than the pool holds.
  constexpr uint32_t kKept = kRingSlots + DpdkLink::kMaxBacklog;
  for (uint32_t psn = 0; psn < kSent; ++psn) Send(client_, {.psn = psn});
  Link& link = client_->link(0);
  EXPECT_EQ(link.Poll(now_).room[0], 0);
  EXPECT_GT(link.Poll(now_).room[1], 0);
  EXPECT_EQ(Counter(client_, "link_tx_full_drops"), kSent - kKept);

  std::vector<uint32_t> received;
  ASSERT_TRUE(Eventually([&] {
    link.Poll(now_);
    for (const uint32_t psn : DrainPsns(server_)) received.push_back(psn);
    return received.size() >= kKept;
  }));
  std::vector<uint32_t> in_order(kKept);
  std::iota(in_order.begin(), in_order.end(), 0);
  EXPECT_EQ(received, in_order);
  EXPECT_GT(link.Poll(now_).room[0], 0);
  EXPECT_EQ(link.Poll(now_).next_event, kNever);
  EXPECT_EQ(BuffersInUse(), 0);
}

TEST_F(DpdkDataPath, ASecondOfRefusalsIsNotABusyLoop) {
  Connect();
  for (int i = 0; i <= kRingSlots; ++i) Send(client_, {});
  int polls = 0;
  for (const Instant end = now_ + 1s; now_ < end; ++polls) {
    const Instant next = client_->link(0).Poll(now_).next_event;
    ASSERT_GT(next, now_);
    ASSERT_LE(next, now_ + 1ms);
    now_ = next;
  }
  EXPECT_LT(polls, 1100);
}

TEST_F(DpdkDataPath, DropsAndCountsWhatItCannotSendWithoutCarrier) {
  for (const char* role : {"server", "client"}) {
    const Host alone = Open(role);
    EXPECT_TRUE(alone->link(0).Poll(now_).carrier.empty());
    for (int i = 0; i < 200; ++i) Send(alone, {});
    EXPECT_THAT(Drain(alone), IsEmpty());
    EXPECT_EQ(Counter(alone, "link_tx_down_drops"), 200);
    EXPECT_EQ(alone->link(0).Poll(now_).next_event, kNever);
    EXPECT_EQ(BuffersInUse(), 0);
  }
}

TEST_F(DpdkDataPath, SmallBuffersLowerTheMtu) {
  DeviceConfig config = Config("server");
  config.dpdk.ports[3] =
      absl::StrReplaceAll(config.dpdk.ports[3], {{",bsize=4352", ""}});
  const Host host = TryOpen(config).value();
  EXPECT_EQ(host->info().max_mtu, 1024);
  Send(host, {.plane = 3, .size = 4096});
  EXPECT_EQ(Counter(host, "link_tx_oversize_drops"), 1);
  EXPECT_EQ(BuffersInUse(), 0);
}

TEST_F(DpdkDataPath, OtherProtocolsReachTheEngineToBeCountedAndLeakNothing) {
  Connect(2);
  for (const uint16_t ether_type : {0x0806, 0x88CC, 0x0800}) {
    wire::TxFrame frame = Frame(client_, {.engine = 1});
    wire::Store16(frame.header + 12, ether_type);
    client_->link(0).Send({&frame, 1}, now_);
    const std::vector<Arrival> arrivals = Drain(server_);
    ASSERT_EQ(arrivals.size(), 1);
    EXPECT_NE(arrivals[0].result, wire::ParseResult::kOk);
  }
  EXPECT_EQ(BuffersInUse(), 0);
}

TEST_F(DpdkDataPath, HandsAFrameToTheEngineOfItsQp) {
  Connect(2);
  Send(client_, {.engine = 0, .psn = 1});
  Send(client_, {.engine = 1, .plane = 5, .psn = 2});
  Send(client_, {.engine = 9, .psn = 3});  // There is no such engine.
  EXPECT_THAT(DrainPsns(server_, 0), ElementsAre(1, 3));
  const std::vector<Arrival> handed = Drain(server_, 1);
  ASSERT_EQ(handed.size(), 1);
  EXPECT_EQ(handed[0].packet.bth.psn.value(), 2);
  EXPECT_EQ(handed[0].plane.index(), 5);
  EXPECT_EQ(BuffersInUse(), 0);
}

TEST_F(DpdkDataPath, AnEngineThatDoesNotReceiveHarmsNoOther) {
  Connect(2);
  constexpr size_t kSent = 3 * DpdkLink::kInboxSize;
  for (size_t i = 0; i < kSent; ++i) {
    Send(client_, {.engine = 1});
    ASSERT_THAT(Drain(server_, 0), IsEmpty());
  }
  Send(client_, {.engine = 0, .psn = 4});
  EXPECT_THAT(DrainPsns(server_, 0), ElementsAre(4));

  const size_t first = ReceiveBatch(server_, 1).size();
  EXPECT_GT(server_->link(1).Poll(now_).backlog, 0.9);
  EXPECT_EQ(first + Drain(server_, 1).size() +
                Counter(server_, "link_rx_handoff_drops"),
            kSent);
  EXPECT_EQ(BuffersInUse(), 0);
}

TEST_F(DpdkDataPath, TwoEnginesOnTheirOwnThreadsEachGetExactlyTheirFrames) {
  Connect(2);
  constexpr uint32_t kEach = 2000;
  std::atomic<uint32_t> received[2] = {};
  const auto run = [&](int engine) {
    std::vector<uint32_t> psns;
    uint32_t sent = 0;
    Eventually([&] {
      // Every frame crosses over to the other engine.
      for (; sent < kEach && sent - received[1 - engine] < kRingSlots; ++sent) {
        wire::TxFrame frame = Frame(
            client_, {.engine = 1 - engine, .psn = 2 * sent + 1 - engine});
        client_->link(engine).Send({&frame, 1}, now_);
      }
      for (const uint32_t psn : DrainPsns(server_, engine)) psns.push_back(psn);
      received[engine] = psns.size();
      return received[0] >= kEach && received[1] >= kEach;
    });
    ASSERT_EQ(psns.size(), kEach);
    for (uint32_t i = 0; i < kEach; ++i) ASSERT_EQ(psns[i], 2 * i + engine);
  };
  std::thread other(run, 1);
  run(0);
  other.join();
  EXPECT_EQ(BuffersInUse(), 0);
}

TEST_F(DpdkDataPath, DoesNotWaitWhileAFrameIsWaiting) {
  Connect();
  Link& link = server_->link(0);
  EXPECT_TRUE(link.PrepareWait());
  link.Wait(Duration::max());  // Returns to poll, with nobody to wake it.
  Send(client_, {.psn = 8});
  EXPECT_FALSE(link.PrepareWait());
  EXPECT_THAT(DrainPsns(server_), ElementsAre(8));
  EXPECT_TRUE(link.PrepareWait());
}

// A ring port returns the very buffers that it is given, as a NIC's queue would
// hold them.
TEST_F(DpdkDataPath, WorksOnAPortOfAnotherDriver) {
  DeviceConfig config = Config("server");
  config.transport.plan.planes = 1;
  config.dpdk.ports = {"net_ring0"};
  config.dpdk.next_hops = {{2, 0, 0, 0, 0, 9}};
  const Host host = TryOpen(config).value();
  EXPECT_EQ(host->info().ports[0].next_hop, config.dpdk.next_hops[0]);
  EXPECT_TRUE(ReachesCarrier(host, 1));
  Send(host, {.psn = 6, .size = host->info().max_mtu});
  EXPECT_EQ(BuffersInUse(), 1);
  EXPECT_THAT(DrainPsns(host), ElementsAre(6));
  EXPECT_EQ(BuffersInUse(), 0);
}

TEST_F(DpdkDataPath, FaultsApplyToWhatItSends) {
  environment_.faults = fabric::ParseFaults("plane3:blackhole").value();
  Connect();
  Send(client_, {.plane = 3, .psn = 1});
  Send(client_, {.plane = 4, .psn = 2});
  EXPECT_THAT(DrainPsns(server_), ElementsAre(2));
}

}  // namespace
}  // namespace mrc::test
