// What NICs' drivers do and memif does not, on ring ports.

#include <gmock/gmock.h>
#include <rte_malloc.h>

#include <thread>

#include "link/dpdk/driver_double.h"
#include "link/dpdk/memif_fixture.h"

namespace mrc::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class DpdkNic : public MemifFixture {
 protected:
  Host OpenRings(int ports, int engines = 1, std::optional<int> mtu = {}) {
    DeviceConfig config = ConfigOn({"net_ring_a", "net_ring_b", "net_ring_c"});
    config.dpdk.ports.resize(ports);
    config.transport.plan.planes = ports;
    config.engines = engines;
    config.dpdk.mtu = mtu;
    return TryOpen(config).value();
  }
  static uint16_t PortId(const char* name) {
    uint16_t port = RTE_MAX_ETHPORTS;
    rte_eth_dev_get_port_by_name(name, &port);
    return port;
  }
  // A ring port returns a frame on the queue that sent it.
  void ArriveOn(const Host& host, int queue, const Write& write) {
    wire::TxFrame frame = Frame(host, write);
    host->link(queue).Send({&frame, 1}, now_);
  }

  DriverDouble driver_;
};

TEST_F(DpdkNic, AssumesNoJumboFramesUnlessTheFileSaysSo) {
  driver_.name = "net_ice";
  int asked = 0;
  driver_.set_mtu = [&](uint16_t mtu) {
    asked = mtu;
    return 0;
  };
  EXPECT_EQ(OpenRings(1)->info().max_mtu, 1024);
  EXPECT_EQ(asked, 1500);
  // The setting, what the port is set to, and the payload that fits.
  for (const auto& [mtu, set, payload] :
       {std::tuple(9000, 4262, 4096), {4261, 4261, 2048}, {1000, 1000, 512}}) {
    EXPECT_EQ(OpenRings(1, 1, mtu)->info().max_mtu, payload);
    EXPECT_EQ(asked, set);
  }
}

TEST_F(DpdkNic, TheMtuSettingLowersAMemifsToo) {
  DeviceConfig config = Config("server");
  config.dpdk.mtu = 2500;
  EXPECT_EQ(TryOpen(config).value()->info().max_mtu, 2048);
}

TEST_F(DpdkNic, JoinsAFrameThatTheDriverHasChained) {
  const Host host = OpenRings(1);
  static uint16_t segment;
  const rte_eth_rxtx_callback* chain = rte_eth_add_rx_callback(
      PortId("net_ring_a"), 0,
      [](uint16_t, uint16_t, rte_mbuf** buffers, uint16_t count, uint16_t,
         void*) {
        for (rte_mbuf* head : std::span(buffers, count)) {
          for (rte_mbuf* last = head; last->data_len > segment;
               last = last->next) {
            last->next = rte_pktmbuf_copy(last, last->pool, segment,
                                          last->data_len - segment);
            last->data_len = segment;
            std::memset(rte_pktmbuf_mtod_offset(last, char*, segment), 0,
                        last->next->data_len);
            ++head->nb_segs;
          }
        }
        return count;
      },
      nullptr);
  for (const uint16_t size : {4096, 2048, 50}) {
    segment = size;
    Send(host, {.size = 4096});
    const std::vector<Arrival> arrivals = Drain(host);
    ASSERT_EQ(arrivals.size(), 1);
    EXPECT_EQ(arrivals[0].result, wire::ParseResult::kOk);
    EXPECT_EQ(arrivals[0].payload, PayloadOf({.size = 4096}));
  }
  EXPECT_EQ(BuffersInUse(), 0);
  rte_eth_remove_rx_callback(PortId("net_ring_a"), 0, chain);
  rte_free(const_cast<rte_eth_rxtx_callback*>(chain));
}

TEST_F(DpdkNic, OpensOnceItsLinksAreUpAndTakesTheirSpeed) {
  std::array<std::atomic<int>, RTE_MAX_ETHPORTS> looks{};
  driver_.speed = [&](uint16_t port) {
    const bool first = port == PortId("net_ring_a");
    return ++looks[port] < (first ? 20 : 30) ? 0 : first ? 10'000 : 25'000;
  };
  const Host host = OpenRings(2);
  EXPECT_EQ(host->link(0).Poll(now_).carrier.size(), 2);
  EXPECT_EQ(host->info().rate, Rate::Gbps(35));
}

TEST_F(DpdkNic, OpensWithoutAPortThatStaysDownAndUsesItLater) {
  std::atomic<bool> plugged = false;
  driver_.speed = [&](uint16_t port) {
    return plugged || port != PortId("net_ring_b") ? 10'000 : 0;
  };
  const Host host = OpenRings(3);
  EXPECT_EQ(host->link(0).Poll(now_).carrier.size(), 2);
  EXPECT_EQ(host->info().rate, Rate::Gbps(30));
  plugged = true;
  EXPECT_TRUE(ReachesCarrier(host, 3));
}

TEST_F(DpdkNic, CountsWhatAFullRingDropsAndReportsABacklog) {
  driver_.missed = 1000;  // From before the device.
  const Host host = OpenRings(2, 2);
  const auto reaches = [&](uint64_t count) {
    return Eventually(
        [&] { return Counter(host, "link_rx_full_drops") == count; });
  };
  const auto backlog_after_a_full_batch = [&] {
    now_ += 1ms;
    for (size_t i = 0; i < kMaxBatch; ++i) Send(host, {});
    EXPECT_EQ(ReceiveBatch(host).size(), kMaxBatch);
    return host->link(0).Poll(now_).backlog;
  };
  EXPECT_EQ(backlog_after_a_full_batch(), 0);
  driver_.missed += 7;
  EXPECT_TRUE(reaches(2 * 7));
  EXPECT_EQ(backlog_after_a_full_batch(), 1);
  EXPECT_EQ(backlog_after_a_full_batch(), 0);
  driver_.missed = 3;  // The program has reset it.
  EXPECT_TRUE(reaches(2 * 10));
}

TEST_F(DpdkNic, AnEngineFindsItsFramesOnTheQueuesOfThoseThatSleep) {
  const Host host = OpenRings(2, 3);
  for (const int engine : {1, 2}) {
    Drain(host, engine);
    ASSERT_TRUE(host->link(engine).PrepareWait());
  }
  for (const int queue : {0, 1, 2}) {
    ArriveOn(host, queue,
             {.plane = queue % 2, .psn = static_cast<uint32_t>(queue)});
  }
  ArriveOn(host, 1, {.engine = 2, .psn = 9});
  EXPECT_THAT(DrainPsns(host, 0), ElementsAre(0, 1, 2));
  EXPECT_EQ(Counter(host, "link_rx_handoffs"), 1);
  EXPECT_THAT(DrainPsns(host, 2), ElementsAre(9));
  EXPECT_EQ(BuffersInUse(), 0);
}

TEST_F(DpdkNic, AnEngineLeavesAQueueToItsOwnerOnlyWhileThatPolls) {
  const Host host = OpenRings(1, 2);
  Drain(host, 1);
  ArriveOn(host, 1, {.psn = 4});
  EXPECT_THAT(DrainPsns(host, 0), IsEmpty());
  now_ += 100us;
  EXPECT_THAT(DrainPsns(host, 0), ElementsAre(4));
}

TEST_F(DpdkNic, AFloodOnAnothersQueueWaitsThereAndStarvesNoOther) {
  const Host host = OpenRings(2, 2);
  constexpr size_t kEach = 600;  // Together, more than an inbox holds.
  for (size_t i = 0; i < 2 * kEach; ++i) {
    ArriveOn(host, 1, {.plane = static_cast<int>(i % 2), .psn = 1});
  }
  for (size_t i = 0; i < kEach; ++i) ArriveOn(host, 0, {});
  const std::vector<uint32_t> psns = DrainPsns(host, 0);
  ASSERT_EQ(psns.size(), 3 * kEach);
  EXPECT_THAT(std::span(psns).first(2 * kMaxBatch),
              testing::IsSupersetOf({0U, 1U}));
}

}  // namespace
}  // namespace mrc::test
