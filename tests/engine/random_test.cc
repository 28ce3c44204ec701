// Seeded runs that mix every fault with every way of configuring a transfer,
// and with reconnection. The `long` suite runs many more seeds.

#include <cstdlib>
#include <list>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "engine/stream.h"

namespace mrc::test {
namespace {

// Everything about one run follows from its seed.
class RandomRun {
 public:
  explicit RandomRun(uint64_t seed) : random_(seed), sim_(PickConfig()) {}

  // Returns a summary that two different runs are unlikely to share.
  std::string Run() {
    const std::string faults = PickFaults();
    SCOPED_TRACE(
        absl::StrCat(faults, sim_.config().settings.strict ? " (strict)" : ""));
    SetFaults(sim_, faults,
              Maybe(0.2) ? std::optional(Pick({0, 1})) : std::nullopt);
    for (int count = Pick({1, 1, 2, 4}); count > 0; --count) AddConnection();
    if (Maybe(0.2)) {
      sim_.RunFor(random_.Below(100) * 1us);
      sim_.host(Pick({0, 1})).Pause(Pick<Duration>({50us, 3ms}));
    }
    if (Maybe(0.2))
      sim_.host(Pick({0, 1})).core().link().set_backlog(Pick({0.5F, 0.95F}));
    // To the letter, it is the program that must keep connections apart.
    if (!sim_.config().settings.strict) {
      for (int count = Pick({0, 0, 1, 3}); count > 0; --count) Reconnect();
    }

    for (Stream& stream : streams_) EXPECT_TRUE(stream.Finish(60s));
    std::string summary = absl::StrCat(sim_.now().time_since_epoch().count());
    // Stragglers must change nothing.
    sim_.RunFor(50ms);
    for (Stream& stream : streams_) EXPECT_TRUE(stream.Finish(0s));
    for (Endpoint& endpoint : endpoints_) {
      EXPECT_EQ(endpoint.qp().state(), QpState::kSending)
          << endpoint.qp().error();
      absl::StrAppend(&summary, " ", endpoint.count(QpCounter::kPacketsSent),
                      "/", endpoint.count(QpCounter::kSacksSent));
    }
    return summary;
  }

 private:
  bool Maybe(double chance = 0.5) { return random_.Chance(chance); }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[random_.Below(choices.size())];
  }

  sim::Config PickConfig() {
    using fabric::EntropyMode;
    sim::Config config;
    TransportSettings& settings = config.settings;
    settings.plan.planes = Pick({1, 2, 8, 8, 8, 16});
    settings.plan.t1_per_plane = Pick({4, 32, 32});
    settings.plan.hosts_per_t0 = Pick({1, 1, 1, 2});
    settings.entropy =
        Pick({EntropyMode::kSrv6, EntropyMode::kStructured, EntropyMode::kUdp});
    settings.srh = settings.entropy == EntropyMode::kSrv6 && Maybe();
    settings.trimming = Maybe(0.7);
    settings.strict = Maybe(0.25);
    settings.entropy_port_high = Maybe();
    settings.responder_in_spdcid = Maybe();
    settings.nack_outside_window = Maybe();
    settings.first_port_bit = Pick({0, 1});
    settings.bitmap_msb_first = Maybe();
    config.ipv4 = Maybe();
    config.seed = random_.Next();
    config.hosts = Pick({2, 2, 3});
    config.engines_per_host = Pick({1, 1, 2});
    config.max_held_packets = Pick({16, 4096});
    config.turn_time = Pick<Duration>({20ns, 2us});
    config.receive_ring = Pick({64, 4096});
    config.release_delay = Pick<Duration>({1us, 100us});
    config.placement_slots = Pick({16, 1024});
    config.port_rate = Rate::Gbps(Pick({10, 100}));
    return config;
  }

  // A fault that could cut every path is given an end.
  std::string PickFaults() {
    const fabric::AddressPlan& plan = sim_.config().settings.plan;
    std::vector<std::string> faults;
    for (const char* kind : {"loss", "corrupt", "dup", "trim", "ecn"}) {
      if (Maybe(0.4))
        faults.push_back(
            absl::StrCat("all:", kind, "=", Pick({0.2, 2.0, 10.0}), "%"));
    }
    for (const char* kind :
         {"down", "blackhole", "loss=50%", "mtu=1500", "flap=70us",
          "delay=300us", "delay=3ms", "rate=1G"}) {
      if (!Maybe(0.25)) continue;
      const int plane = static_cast<int>(random_.Below(plan.planes));
      const bool everywhere = Maybe(0.1);
      std::string fault = absl::StrCat("plane", plane);
      fault += Pick({"", "", "/t1.1", "/t0.0-t1.2", "/host0", "/host1"});
      const uint32_t start = random_.Below(2) * random_.Below(200);
      fault =
          absl::StrCat(everywhere ? "all" : fault, ":", kind, "@", start, "us");
      if (everywhere || plane == 0 || Maybe()) {
        absl::StrAppend(&fault, "-", start + Pick({30, 500, 20000}), "us");
      }
      faults.push_back(fault);
    }
    return absl::StrJoin(faults, ",");
  }

  QpSetup PickQp(const QpSetup& agreed) {
    QpSetup setup = agreed;
    setup.engine =
        static_cast<int>(random_.Below(sim_.config().engines_per_host));
    setup.queues.ordered_placement = Maybe(0.3);
    setup.queues.send_depth = setup.queues.receive_depth = Pick({32, 37, 1024});
    setup.connect.back_pressure = Maybe();
    const auto any = static_cast<uint32_t>(random_.Next());
    setup.send.first_psn = Maybe() ? Psn(0) - any % 200 : Psn(any);
    if (sim_.config().settings.strict) {
      setup.send.retry = RetryPolicy{Pick<Duration>({65536ns, 1048576ns}), 7,
                                     RetryPolicy::kForever};
    }
    return setup;
  }

  void AddConnection() {
    QpSetup agreed;
    agreed.connect.mtu = Pick({256, 512, 1024, 2048, 4096});
    agreed.connect.mpr = Pick({1, 2, 8, 32});
    agreed.send.mpr = Maybe() ? agreed.connect.mpr : 1;
    agreed.connect.max_immediates = agreed.send.max_immediates =
        Pick({1, 4, 32});
    agreed.connect.dynamic_mpr = Maybe();
    Endpoint& a = endpoints_.emplace_back(
        sim_, Maybe() ? 0 : sim_.config().hosts - 1, PickQp(agreed));
    const bool a_is_host1 = &a.host() == &sim_.host(1);
    Endpoint& b =
        endpoints_.emplace_back(sim_, a_is_host1 ? 0 : 1, PickQp(agreed));
    Connect(a, b);
    AddStreams(a, b);
  }

  // Resets both ends of the last connection, whatever is in flight, and
  // connects them again. Neither end waits for the other until both are ready.
  void Reconnect() {
    sim_.RunFor(random_.Below(Pick({3, 30, 300, 5000})) * 1us);
    Endpoint* ends[] = {&*std::prev(endpoints_.end(), 2), &endpoints_.back()};
    if (Maybe()) std::swap(ends[0], ends[1]);
    // As after any post.
    for (Endpoint* end : ends) end->engine().Transmit();
    Psn psns[2];
    for (int i : {0, 1}) {
      psns[i] = ends[i]->setup().send.first_psn +
                Pick<int64_t>({0, 0, 1, -1, 70, -70, random_.Below(1 << 24)});
    }
    const auto connect = [&](int i) {
      Endpoint& other = *ends[1 - i];
      ends[i]->ConnectTo(other.host().address(), other.qp().qpn(), psns[1 - i]);
      sim_.RunFor(Pick<Duration>({0us, 5us, 400us}));
    };
    for (auto stream = streams_.begin(); stream != streams_.end();) {
      const auto one = stream++;
      if (one->Abandon(*ends[0]))
        abandoned_.splice(abandoned_.end(), streams_, one);
    }
    ends[0]->Reset(psns[0]);
    const bool hasty = Maybe();
    if (hasty) connect(0);
    ends[1]->Reset(psns[1]);
    if (!hasty) connect(0);
    connect(1);
    AddStreams(*ends[0], *ends[1]);
  }

  void AddStreams(Endpoint& a, Endpoint& b) {
    AddStream(a, b);
    if (Maybe()) AddStream(b, a);
  }

  void AddStream(Endpoint& from, Endpoint& to) {
    const uint32_t mtu = from.setup().connect.mtu;
    StreamSetup setup{.messages = 1 + random_.Below(80),
                      .sizes = {},
                      .depth = Pick<size_t>({1, 4, 32}),
                      .immediate_share = Pick({0.0, 0.3, 1.0}),
                      .signaled_share = Pick({0.1, 1.0}),
                      .zero_copy = Maybe(0.3),
                      .late = Maybe(0.2),
                      .seed = random_.Next()};
    for (int count = 0; count < 13; ++count) {
      setup.sizes.push_back(
          Pick({random_.Below(6), random_.Below(mtu),
                (1 + random_.Below(3)) * mtu - 1 + random_.Below(3),
                random_.Below(40 * mtu)}));
    }
    streams_.emplace_back(sim_, from, to, setup);
  }

  Random random_;
  sim::Simulation sim_;
  std::list<Endpoint> endpoints_;
  std::list<Stream> streams_;
  // Their regions stay, so that late packets have keys that work.
  std::list<Stream> abandoned_;
};

class RandomFaults : public testing::TestWithParam<int> {};

TEST_P(RandomFaults, EndWithExactDataAndEachCompletionOnceInOrder) {
  RandomRun(GetParam()).Run();
}

// A test's number is its seed, so a filter replays it.
std::string SeedName(const testing::TestParamInfo<int>& info) {
  return std::to_string(info.param);
}
INSTANTIATE_TEST_SUITE_P(Quick, RandomFaults, testing::Range(0, 200), SeedName);
// Strict mode loses a retransmission while a full pool refuses later packets.
INSTANTIATE_TEST_SUITE_P(NackedBehindALoss, RandomFaults,
                         testing::Values(334, 345, 886, 1067), SeedName);

int SeedFrom(const char* variable, int otherwise) {
  const char* text = std::getenv(variable);
  return text != nullptr ? std::stoi(text) : otherwise;
}

TEST(DISABLED_LongRandomFaults, EndAsTheQuickOnesDo) {
  const int first = SeedFrom("FIRST_SEED", 200);
  const int end = first + SeedFrom("SEEDS", 10000);
  for (int seed = first; seed < end && !HasFailure(); ++seed) {
    SCOPED_TRACE("seed " + std::to_string(seed));
    RandomRun(seed).Run();
  }
}

TEST(Simulation, OneSeedGivesOneResult) {
  for (int seed = 0; seed < 10; ++seed) {
    const std::string first = RandomRun(seed).Run();
    EXPECT_EQ(RandomRun(seed).Run(), first);
    EXPECT_NE(RandomRun(seed + 1).Run(), first);
  }
}

}  // namespace
}  // namespace mrc::test
