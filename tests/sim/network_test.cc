// The network alone, with no transport, against closed forms.

#include "sim/network.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "path/ev_set.h"
#include "wire/packet_builder.h"

namespace mrc::sim {
namespace {

using fabric::EntropyMode;

// A frame of 1,250 bytes on the wire takes 100 ns at 100 Gb/s.
constexpr size_t kWireBytes = 1250;
constexpr Duration kFrameTime = 100ns;
constexpr Duration kLatency = 4us;
constexpr wire::DscpMap kDscp;

Config FabricOf(int hosts, int hosts_per_t0, int t1s = 1) {
  return {.settings = {.plan = {.planes = 1,
                                .t1_per_plane = t1s,
                                .hosts_per_t0 = hosts_per_t0}},
          .hosts = hosts,
          .payloads = false,
          .latency = kLatency};
}

class BareNetwork {
 public:
  struct Seen {
    Duration time;
    wire::TrafficClass traffic_class;
  };

  explicit BareNetwork(const Config& config) : config_(config) {}

  void Send(int from, int to, PathId path = {},
            uint8_t dscp = kDscp.trimmable) {
    const TransportSettings& settings = config_.settings;
    const bool srv6 = settings.entropy == EntropyMode::kSrv6;
    test::Envelope envelope = test::EnvelopeOf(
        false, srv6 ? wire::Tunnel::kSrv6 : wire::Tunnel::kNone);
    wire::Store32(&envelope.addresses.source.bytes[12], from);
    wire::Store32(&envelope.addresses.destination.bytes[12], to);
    envelope.ev =
        EvSet(settings.plan, settings.entropy, envelope.addresses.source,
              envelope.addresses.destination)
            .At(path);
    envelope.traffic_class = wire::TrafficClass::Of(dscp, wire::Ecn::kCapable);
    const test::Bytes payload(4);
    wire::TxFrame frame = test::BuildFrame(envelope, test::WriteOf(payload));
    frame.payload_size += kWireBytes - kFraming - frame.size();
    ASSERT_EQ(frame.size() + kFraming, kWireBytes);
    network.Send(from, frame);
  }
  void RunFor(Duration time) {
    for (const Instant end = events.Now() + time; events.RunNext(end);) {
    }
  }
  double Count(NetworkCounter counter) const {
    return network.counters()[counter];
  }
  int UplinksInUse(int plane) const {
    int used = 0;
    for (int t1 = 0; t1 < network.topology().t1s(); ++t1) {
      used += network.BytesCarried({Hop::kT0ToT1, PlaneId(plane), 0, t1}) != 0;
    }
    return used;
  }

  const Config config_;
  EventQueue events;
  const Instant start = events.Now();
  std::vector<Seen> seen;
  Network network{
      config_,
      events,
      {.accept =
           [this](int, const Arrival& arrival) {
             seen.push_back(
                 {events.Now() - start,
                  wire::ReadTrafficClass(&arrival.bytes[wire::kEthernetSize])});
           },
       .wake = [](int) {}}};
};

TEST(SimNetwork, AFrameTakesEachLinksDelayAndItsOwnTimeOnEach) {
  Config config = FabricOf(4, 2);
  config.uplink_rate = Rate::Gbps(25);
  BareNetwork net(config);
  net.Send(0, 1);
  net.Send(3, 0);
  net.RunFor(1ms);
  ASSERT_EQ(net.seen.size(), 2U);
  EXPECT_EQ(net.seen[0].time, kLatency / 2 + 2 * kFrameTime);
  EXPECT_EQ(net.seen[1].time, kLatency + (1 + 4 + 4 + 1) * kFrameTime);
}

TEST(SimNetwork, FractionsOfANanosecondAddUp) {
  Config config = FabricOf(2, 2);
  config.port_rate = Rate::Gbps(700);
  BareNetwork net(config);
  for (int i = 0; i < 6999; ++i) net.Send(0, 1);
  net.RunFor(1ms);
  EXPECT_NEAR((net.seen.back().time - kLatency / 2).count(), 100'000, 2);
}

// Two ports feed one, so its queue grows by a frame in each frame's time.
TEST(SimNetwork, AFullQueueDropsOrTrimsTheExcess) {
  constexpr int kEach = 1000;
  for (const bool trimming : {false, true}) {
    Config config = FabricOf(3, 3);
    config.settings.trimming = trimming;
    config.queue_bytes = 40 * kWireBytes;
    BareNetwork net(config);
    for (int i = 0; i < 2 * kEach; ++i)
      net.Send(1 + i % 2, 0, {}, trimming ? kDscp.trimmable : kDscp.no_trim);
    net.RunFor(1ms);
    if (!trimming) {
      EXPECT_NEAR(net.Count(NetworkCounter::kQueueDrops), kEach - 5 * 40, 1);
      continue;
    }
    // Trimmed packets of 146 bytes take their part of the link.
    const double trims = (kEach - 40) / (1 - 146.0 / kWireBytes);
    EXPECT_NEAR(net.Count(NetworkCounter::kQueueTrims), trims, 3);
    EXPECT_EQ(net.seen.size(), 2U * kEach);
    EXPECT_NEAR(std::ranges::count_if(net.seen,
                                      [](const auto& one) {
                                        return one.traffic_class.dscp() ==
                                               kDscp.trimmed_last_hop;
                                      }),
                trims, 3);
  }
}

TEST(SimNetwork, MarksRiseFromAFifthOfTheQueueToFourFifths) {
  for (const auto& [standing, share] :
       {std::pair(15, 0.0), {50, 0.5}, {85, 1.0}}) {
    Config config = FabricOf(3, 3);
    config.queue_bytes = 100 * kWireBytes;
    BareNetwork net(config);
    for (int i = 0; i < standing; ++i) net.Send(2, 0);
    for (int i = 0; i < 4000; ++i) net.Send(1, 0);
    net.RunFor(1ms);
    EXPECT_NEAR(net.Count(NetworkCounter::kQueueMarks) / 4000, share, 0.04);
  }
}

TEST(SimNetwork, AControlFrameWaitsOnlyForTheFrameThatIsOnTheLink) {
  BareNetwork net(FabricOf(4, 4));
  for (int i = 0; i < 60; ++i) net.Send(1 + i % 2, 0);
  net.RunFor(20 * kFrameTime + 30ns);
  net.Send(3, 0, {}, kDscp.control);
  net.RunFor(1ms);
  const auto control = std::ranges::find_if(net.seen, [](const auto& one) {
    return one.traffic_class.dscp() == kDscp.control;
  });
  ASSERT_NE(control, net.seen.end());
  EXPECT_EQ(control->time, kLatency / 2 + (21 + 2) * kFrameTime);
}

// Pollaczek and Khinchine: in M/D/1 the mean wait is load / (2 (1 - load))
// frame times.
TEST(SimNetwork, PoissonArrivalsWaitAsQueueingTheorySays) {
  constexpr int kFrames = 40000;
  for (const double load : {0.5, 0.75}) {
    BareNetwork net(FabricOf(64, 64));
    Random random(1);
    double waits = 0;
    double due = 0;
    for (int i = 0; i < kFrames; ++i) {
      due -= std::log((random.Below(1 << 30) + 1.0) / (1 << 30)) *
             kFrameTime.count() / load;
      net.RunFor(net.start + Duration(std::llround(due)) - net.events.Now());
      net.Send(1 + i % 63, 0);
      waits -= std::round(due) + (kLatency / 2 + 2 * kFrameTime).count();
    }
    net.RunFor(1ms);
    ASSERT_EQ(net.seen.size(), size_t{kFrames});
    for (const auto& one : net.seen) waits += one.time.count();
    const double expected = load / (2 * (1 - load));
    EXPECT_NEAR(waits / kFrames / kFrameTime.count(), expected,
                0.07 * expected);
  }
}

TEST(SimNetwork, AFrameMeetsAFaultOnceHoweverManyOfItsLinksItTakes) {
  for (const std::string target :
       {"all", "plane0", "plane0/t0.0", "plane0/t0.1", "plane0/t1.0",
        "plane0/t0.1-t1.0", "plane0/host1"}) {
    BareNetwork net(FabricOf(2, 1));
    ASSERT_TRUE(net.network.SetFaults(target + ":loss=30%", {}).ok());
    for (int i = 0; i < 2000; ++i) net.Send(0, 1);
    net.RunFor(1ms);
    EXPECT_NEAR(net.seen.size(), 1400, 4 * std::sqrt(2000 * 0.3 * 0.7))
        << target;
  }
}

TEST(SimNetwork, ARateFaultSlowsTheLinksOfItsTarget) {
  BareNetwork net(FabricOf(2, 1));
  ASSERT_TRUE(net.network.SetFaults("plane0/t1.0:rate=10G", {}).ok());
  for (int i = 0; i < 20; ++i) net.Send(0, 1);
  net.RunFor(1ms);
  EXPECT_EQ(net.seen.back().time, kLatency + (2 + 21 * 10) * kFrameTime);
}

// n balls leave (1 - 1/m)^n of m bins empty.
TEST(SimNetwork, HashingFillsUplinksAsBallsFillBins) {
  for (const Hashing hashing : {Hashing::kEntropy, Hashing::kAddressesOnly}) {
    Config config = FabricOf(512, 256, 256);
    config.settings.entropy = EntropyMode::kUdp;
    config.hashing = hashing;
    BareNetwork net(config);
    for (int host = 0; host < 256; ++host) {
      for (const uint16_t slot : {0, 1})
        net.Send(host, 256 + host, {.slot = slot});
    }
    net.RunFor(1ms);
    const int balls = hashing == Hashing::kEntropy ? 512 : 256;
    EXPECT_NEAR(net.UplinksInUse(0), 256 * (1 - std::pow(255.0 / 256, balls)),
                15);
  }
}

TEST(SimNetwork, APolarisedHashLeavesEachOfTwoPlanesHalfOfItsUplinks) {
  Config config = FabricOf(2, 1, 8);
  config.settings.plan.planes = 2;
  config.settings.entropy = EntropyMode::kUdp;
  config.hashing = Hashing::kPolarised;
  BareNetwork net(config);
  for (uint16_t slot = 0; slot < 200; ++slot)
    net.Send(0, 1, {PlaneId(slot % 2), slot});
  net.RunFor(1ms);
  EXPECT_EQ(net.UplinksInUse(0), 4);
  EXPECT_EQ(net.UplinksInUse(1), 4);
}

TEST(SimEvents, RunInOrderOfTimeAndThenOfScheduling) {
  EventQueue events;
  Random random(1);
  std::vector<std::pair<Instant, int>> planned;
  std::vector<std::pair<Instant, int>> ran;
  for (int i = 0; i < 20000; ++i) {
    // On the wheel, beyond it, and many at one instant.
    const Instant when =
        events.Now() + Duration(random.Below(i % 2 == 0 ? 4 : 3000) * 4);
    planned.emplace_back(when, i);
    events.At(when, [&, i] { ran.emplace_back(events.Now(), i); });
    if (random.Chance(0.9)) events.RunNext(events.Now() + 1s);
  }
  while (events.RunNext(events.Now() + 1s)) {
  }
  std::sort(planned.begin(), planned.end());
  EXPECT_TRUE(ran == planned);
}

}  // namespace
}  // namespace mrc::sim
