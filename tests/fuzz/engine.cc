// Two engines on a simulated fabric, with two connections between them. An
// input chooses their settings, and then a series of steps: calls, faults,
// forged frames and the passing of time.

#include <array>
#include <memory>
#include <string>

#include "fuzz/forgery.h"
#include "fuzz/sample_frames.h"
#include "fuzz/watched_qp.h"
#include "sim/simulation.h"

namespace mrc::fuzz {
namespace {

constexpr int kMaxSteps = 100;
// No step starts after so many of the simulator's events.
constexpr int kEventsForSteps = 10000;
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

class EnginePair {
 public:
  explicit EnginePair(Choices& choices);

  void Step();
  bool HasTime() const { return events_ < kEventsForSteps; }
  // Every request ends, and the engines can still carry a message.
  void Finish();

 private:
  // Ends 0 and 1 are connected, as are 2 and 3. The odd ones are on host 1.
  struct End {
    std::optional<WatchedQp> watched;
    ConnectConfig connect;
    SendConfig send;
    std::array<wire::Packet, 8> last_sent{};
    size_t sent = 0;
  };

  void Create(int end);
  void Reconnect(int end, int steps = 3);
  void ChangeState(int end);
  void Post(int end);
  void SendForgery(int end);
  bool MayPlace(const wire::Packet& packet, int host) const;
  void Disturb(int host);
  void Reregister(int host);
  bool OnFrameSent(const fabric::Route& route, wire::TxFrame& frame);
  void EmptyRings();
  void Poll();
  void RunUntil(const std::function<bool()>& done, Duration limit);
  void RequireAnEnd(bool may_fail);

  Choices& choices_;
  sim::Simulation sim_;
  const uint32_t mtu_;
  std::array<std::array<SharedRegion, WatchedRegion::kKinds>, 2> regions_;
  std::vector<SharedRegion> deregistered_;
  uint64_t frames_to_lose_ = 0;  // A bit for each of the next.
  std::array<End, 4> ends_;
  Psn next_first_psn_{0xFFFFF0};
  int events_ = 0;
  // Nothing has been forged, and no end has been connected without its peer.
  bool trusted_ = true;
};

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

void EnginePair::ChangeState(int end) {
  EmptyRings();
  WatchedQp& watched = *ends_[end].watched;
  switch (choices_.Below(6)) {
    case 0:
      return Reconnect(end, 3 - choices_.Below(4));
    case 1:
      trusted_ &= watched.qp().state() != QpState::kInit;
      return watched.Advance(ends_[end].connect, ends_[end].send);
    case 2:
      return watched.engine().Fail(watched.qp());
    case 3:
      return watched.Reset();
    case 4:
      return watched.AllowRemoteWrite(choices_.Flag());
    default:
      // The ledger goes with the QP, and the peer's completions refer to it.
      ends_[end ^ 1].watched->Reset();
      Create(end);
      Reconnect(end);
  }
}

// Source and target have the same offset, so that the pattern stays in place.
void EnginePair::Post(int end) {
  const uint32_t size =
      choices_.Among({1, 0, 61, 256, 1024}) * (1 + choices_.Below(40));
  const SharedRegion& target =
      regions_[1 - end % 2]
              [choices_.OneIn(16) ? 3 + choices_.Below(3) : choices_.Below(3)];
  const bool overruns = choices_.OneIn(32);
  const uint32_t offset =
      target->Reserve(overruns ? UINT32_MAX : size)
          .value_or(overruns ? kTargetSize - size / 8 * 7 : 0);

  const uint8_t flags = choices_.Byte();
  const bool is_inline = (flags & 3) == 3;
  const uint64_t address =
      is_inline ? reinterpret_cast<uintptr_t>(Pattern(offset)) : kIova + offset;
  const uint32_t key =
      regions_[end % 2][WatchedRegion::kSource + choices_.Below(2)]->key();
  const uint32_t split = (flags & 4) != 0 ? size / 3 : size;
  const Sge source[] = {{address, split, key},
                        {address + split, size - split, key}};
  const bool signaled = (flags & 8) == 0;
  ends_[end].watched->PostSend(
      {.source = {source, split == size ? 1U : 2U},
       .remote_address = kIova + offset,
       .rkey = target->key(),
       .with_immediate = (flags & 16) != 0,
       .signaled = signaled,
       .solicited = (flags & 32) != 0,
       .inline_data = is_inline},
      {target, offset, size, target->Takes(kIova + offset, size), signaled});
  if ((flags & 64) != 0) ends_[end].watched->engine().Transmit();
}

// The harness's own judgement. It must say yes to all that the engine may
// place.
bool EnginePair::MayPlace(const wire::Packet& packet, int host) const {
  const wire::WriteHeaders& write = packet.write;
  const uint32_t size = packet.payload_size;
  const bool right_length =
      size <= mtu_ && (packet.bth.opcode >= wire::Opcode::kWriteOnly
                           ? size == write.message_size
                       : wire::EndsMessage(packet.bth.opcode)
                           ? (write.message_size - size) % mtu_ == 0
                           : size == mtu_);
  const auto takes = [&](const SharedRegion& region) {
    return region->key() == write.rkey && region->Takes(write.address, size);
  };
  const auto accepts = [&](int end) {
    const WatchedQp& watched = *ends_[end].watched;
    return watched.qp().qpn() == packet.bth.dest_qpn &&
           packet.source == ends_[end].connect.peer &&
           packet.destination == watched.host().address() &&
           watched.MayPlace(packet.bth.psn);
  };
  return right_length && (packet.bth.pkey & 0x7FFF) == 0x7FFF &&
         std::ranges::any_of(regions_[host], takes) &&
         (accepts(host) || accepts(host + 2));
}

void EnginePair::SendForgery(int end) {
  const End& to = ends_[end];
  const End& from = ends_[end ^ 1];
  const auto recent = [&](const End& sender) {
    return sender.last_sent[(sender.sent - 1 - choices_.Below(8)) % 8];
  };
  const int kind = choices_.Below(3);
  wire::Packet packet =
      kind == 0   ? ChooseReply(choices_, recent(to))
      : kind == 1 ? recent(from)
                  : ChooseRequest(choices_, to.watched->cack() + 1, mtu_);
  if (kind == 2) {
    packet.write.rkey =
        regions_[end % 2][choices_.Below(WatchedRegion::kKinds)]->key();
  }
  packet.bth.dest_qpn = packet.bth.opcode == wire::Opcode::kEndpointRequest
                            ? kEndpointQpn
                            : to.watched->qp().qpn();
  const PlaneId plane(choices_.Below(sim_.config().settings.plan.planes));
  Bytes frame = Forge(choices_,
                      {{to.connect.peer, from.connect.peer},
                       {plane, packet.udp_port, packet.flow_label},
                       wire::TrafficClass::Of(0, wire::Ecn::kCapable)},
                      packet);

  const bool damaged = choices_.OneIn(8);
  if (damaged) frame.back() ^= 1;
  if (test::ParseBytes(frame, packet) == wire::ParseResult::kOk) {
    trusted_ = false;
    if (packet.trim == wire::Trim::kNone && IsWrite(packet.bth.opcode) &&
        MayPlace(packet, end % 2)) {
      std::copy_n(Pattern(packet.write.address - kIova), packet.payload_size,
                  frame.begin() + (packet.payload - frame.data()));
      Seal(frame, false);
    }
  }
  to.watched->host().Accept(
      {frame, static_cast<uint32_t>(frame.size()), plane});
}

void EnginePair::Disturb(int host) {
  sim::SimLink& link = sim_.host(host).core().link();
  switch (choices_.Below(5)) {
    case 0:
      frames_to_lose_ = choices_.Any<uint32_t>();
      return;
    case 1: {
      const std::string target =
          choices_.Among({"all:", "plane0:", "plane0/t1.0:", "plane0/host1:"});
      const char* fault = choices_.Among(
          {"loss=0%", "loss=20%", "blackhole", "down", "corrupt=20%", "dup=50%",
           "trim=30%", "ecn=80%", "delay=40us", "delay=2ms", "rate=1G",
           "mtu=200", "flap=300us"});
      return MRC_REQUIRE(sim_.SetFaults(target + fault).ok());
    }
    case 2:
      return sim_.host(host).Pause(choices_.Among<Duration>({30us, 15ms}));
    case 3:
      return link.set_backlog(choices_.Among({0.F, 0.8F, 1.F}));
    default:
      return link.Refuse(choices_.Flag());
  }
}

void EnginePair::Reregister(int host) {
  EmptyRings();
  SharedRegion& region = regions_[host][choices_.Below(WatchedRegion::kKinds)];
  region->Deregister();
  deregistered_.push_back(region);
  region = std::make_shared<WatchedRegion>(sim_.host(host), region->kind());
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
  return (std::exchange(frames_to_lose_, frames_to_lose_ >> 1) & 1) == 0;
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

void EnginePair::Step() {
  const uint8_t step = choices_.Byte();
  const int end = step % 4;
  switch (step / 4 % 12) {
    case 0:
    case 1:
    case 2:
      RunUntil([&] { return !HasTime(); },
               choices_.Among<Duration>(
                   {10us, 300ns, 2us, 5us, 50us, 500us, 3ms, 25ms}));
      return;
    case 3:
    case 4:
    case 5:
      return Post(end);
    case 6:
    case 7:
      return SendForgery(end);
    case 8:
    case 9:
      return Disturb(end % 2);
    case 10:
      return ChangeState(end);
    default:
      if (choices_.OneIn(4)) return Reregister(end % 2);
      for (int i = choices_.Below(8); i >= 0; --i) {
        ends_[end].watched->PostReceive();
      }
  }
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

void FuzzEngine(Input input) {
  Choices choices(input);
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
