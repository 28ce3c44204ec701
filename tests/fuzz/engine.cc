// An input chooses the settings of two engines, and then a series of steps.
// This file sets them up, watches them, and checks how they end.

#include <memory>

#include "fuzz/engine_pair.h"
#include "fuzz/sample_frames.h"
#include "message/rc_model.h"

namespace mrc::fuzz {
namespace {

constexpr int kMaxSteps = 100;
constexpr int kEventsToFinish = 1000000;
// Each life of a connection has its own PSNs, or stale packets would be valid.
constexpr int kPsnsPerLife = 1 << 15;

sim::Config ChooseConfig(Choices& choices) {
  sim::Config config;
  TransportSettings& settings = config.settings;
  settings.plan.planes = choices.Among({2, 1, 4});
  settings.plan.t1_per_plane = choices.Among({2, 1, 5});
  settings.entropy = fabric::EntropyMode(choices.Below(3));
  settings.strict = choices.Flag();
  settings.trimming = !choices.Flag();
  settings.nack_outside_window = choices.Flag();
  config.ipv4 = choices.Flag();
  config.max_held_packets = choices.Among({4096, 2, 0});
  config.placement_slots = choices.Among({1024, 2});
  config.burst_bytes = choices.Among({0, 16384});
  config.turn_time = choices.Among<Duration>({200ns, 2us});
  return config;
}

}  // namespace

EnginePair::EnginePair(Choices& choices)
    : choices_(choices),
      sim_(ChooseConfig(choices)),
      mtu_(choices.Among({256, 1024, 4096})) {
  sim_.network().set_tap([this](const fabric::Route& route, auto& frame) {
    return OnFrameSent(route, frame);
  });
  for (int host = 0; host < 2; ++host) {
    for (int kind = 0; kind < WatchedRegion::kKinds; ++kind) {
      regions_[host][kind] = std::make_shared<WatchedRegion>(
          sim_.host(host), WatchedRegion::Kind(kind));
    }
  }
  for (int end = 0; end < 4; ++end) Create(end);
  Reconnect(0);
  Reconnect(2);
}

void EnginePair::Create(int end) {
  End& one = ends_[end];
  const QueueConfig queues{.send_depth = choices_.Among({64U, 3U}),
                           .receive_depth = choices_.Among({64U, 5U, 0U}),
                           .max_sges = 2,
                           .max_inline = 300,
                           .ordered_placement = choices_.Flag()};
  one.watched.emplace(sim_.host(end % 2), queues, choices_.OneIn(8) ? 2 : 256);
  one.connect.peer = sim_.host(1 - end % 2).address();
  one.connect.mtu = mtu_;
  one.connect.mpr = choices_.Among({kMaxMpr, 1});
  one.connect.max_immediates = choices_.Among({32, 32, 2, 0});
  one.connect.dynamic_mpr = choices_.Flag();
  one.send.mpr = choices_.Among({1, kMaxMpr});
  one.send.max_immediates = choices_.Among({32, 2});
  one.send.retry = {1024ns * (1 << choices_.Among({10, 4})), 3, 2};
}

// The peer of `end` takes only so many steps from RESET.
void EnginePair::Reconnect(int end, int steps) {
  for (const int side : {end, end ^ 1}) {
    ends_[side].watched->Reset();
    ends_[side].send.first_psn = next_first_psn_;
    ends_[side ^ 1].connect.first_psn = next_first_psn_;
    ends_[side ^ 1].connect.peer_qpn = ends_[side].watched->qp().qpn();
  }
  next_first_psn_ = next_first_psn_ + kPsnsPerLife;
  for (const int side : {end, end ^ 1}) {
    End& one = ends_[side];
    for (int i = side == end ? 3 : steps; i != 0; --i) {
      one.watched->Advance(one.connect, one.send);
    }
    for (int i = 0; i < 4; ++i) one.watched->PostReceive();
  }
}

bool EnginePair::OnFrameSent(const fabric::Route& route, wire::TxFrame& frame) {
  const Bytes bytes = test::BytesOf(frame);
  wire::Packet packet;
  MRC_REQUIRE(test::ParseBytes(bytes, packet) == wire::ParseResult::kOk);
  if (packet.payload_size != 0) {
    const uint64_t offset = packet.write.address - kIova;
    MRC_REQUIRE(packet.payload_size <= mtu_ &&
                offset <= kSourceSize - packet.payload_size);
    MRC_REQUIRE(
        std::memcmp(packet.payload, Pattern(offset), packet.payload_size) == 0);
  }
  for (const int end : {route.source_host, route.source_host + 2}) {
    End& one = ends_[end];
    if (!one.watched || one.watched->peer_qpn() != packet.bth.dest_qpn)
      continue;
    one.last_sent[one.sent++ % one.last_sent.size()] = packet;
    if (packet.bth.opcode == wire::Opcode::kSack) {
      one.watched->OnSackSent(packet.sack.cack_psn);
    }
  }
  NoteGreeting(packet, 1 - route.source_host);
  return (std::exchange(frames_to_lose_, frames_to_lose_ >> 1) & 1) == 0;
}

void EnginePair::NoteGreeting(const wire::Packet& packet, int to_host) {
  if (!wire::Greeting::Follows(packet.bth)) return;
  for (const int end : {to_host, to_host + 2}) {
    std::optional<WatchedQp>& watched = ends_[end].watched;
    if (watched && watched->qp().qpn() == packet.bth.dest_qpn)
      watched->OnGreeting();
  }
}

// A forgery was judged by the state of its time, so it must not meet another.
void EnginePair::EmptyRings() {
  for (int host = 0; host < 2 && !trusted_; ++host) {
    sim::Core& core = sim_.host(host).core();
    while (!core.link().PrepareWait()) core.engine().Turn();
    core.Wake();
  }
  Poll();
}

void EnginePair::Poll() {
  for (int end = 0; end < 4; ++end) {
    ends_[end].watched->Poll(trusted_ ? &*ends_[end ^ 1].watched : nullptr);
  }
  std::erase_if(deregistered_,
                [](const SharedRegion& one) { return one->FreeIfUnused(); });
}

void EnginePair::RunUntil(const std::function<bool()>& done, Duration limit) {
  uint64_t turns = UINT64_MAX;
  sim_.RunUntil(
      [&] {
        if (++events_ >= kEventsToFinish) return true;
        const uint64_t now =
            sim_.host(0).core().turns() + sim_.host(1).core().turns();
        if (std::exchange(turns, now) == now) return false;
        Poll();
        return done();
      },
      limit);
}

void EnginePair::RequireAnEnd(bool may_fail) {
  const auto quiet = [&] {
    return deregistered_.empty() && std::ranges::all_of(ends_, [](auto& end) {
             return end.watched->IsQuiet();
           });
  };
  const Instant start = sim_.now();
  if (may_fail) {
    // After a false SACK, the packets behind the missing one can be NACKed and
    // resent at full rate until the deadline, which is slow to simulate.
    const int patience = events_ + kEventsForSteps;
    RunUntil([&] { return quiet() || events_ > patience; }, 60s);
    if (!quiet()) MRC_REQUIRE(sim_.SetFaults("all:blackhole").ok());
  }
  RunUntil(quiet, 60s);
  MRC_REQUIRE(sim_.SetFaults("").ok());
  if (quiet()) return;
  std::fprintf(stderr, "After %g s:\n", (sim_.now() - start) / 1ns / 1e9);
  for (const End& end : ends_) end.watched->Print();
  MRC_REQUIRE(quiet());
}

void EnginePair::Finish() {
  EmptyRings();
  frames_to_lose_ = 0;
  MRC_REQUIRE(sim_.SetFaults("").ok());
  for (int host = 0; host < 2; ++host) {
    sim_.host(host).core().link().Refuse(false);
    sim_.host(host).core().link().set_backlog(0);
  }
  RequireAnEnd(!trusted_);

  // The second connection stays, and so does what the engines know of the peer.
  Choices defaults({});
  std::swap(choices_, defaults);
  ends_[1].watched->Reset();
  Create(0);
  Create(1);
  ends_[0].send.retry = {.exponential = RetryPolicy::kForever};
  Reconnect(0);
  Post(0);
  RequireAnEnd(false);
  MRC_REQUIRE(ends_[0].watched->successes() == 1);

  for (const auto& regions : regions_) {
    for (const SharedRegion& region : regions) region->Check();
  }
  sim_.network().set_tap(nullptr);
}

namespace {

void FuzzEngine(Input input) {
  Choices choices(input);
  // By its size, so that its bytes keep their meaning.
  if (input.size() % 2 != 0) return CheckAgainstRcModel(choices);
  EnginePair engines(choices);
  for (int steps = 0;
       steps < kMaxSteps && !choices.empty() && engines.HasTime(); ++steps) {
    engines.Step();
  }
  engines.Finish();
}

// Any bytes are a valid series of steps.
std::vector<Bytes> EngineSeeds() {
  std::vector<Bytes> seeds;
  for (int seed = 0; seed < 200; ++seed) {
    seeds.push_back(test::RandomBytes(100 + seed, seed));
  }
  return seeds;
}

}  // namespace

const Target kEngineTarget = {"engine", FuzzEngine, EngineSeeds, 300};

}  // namespace mrc::fuzz
