// The cost of a packet at each end: two engines take turns on one core, joined
// by queues that stay in its cache. Replies, timers and completions all count.

#include <benchmark/benchmark.h>

#include <array>
#include <cstring>
#include <memory>
#include <vector>

#include "engine/engine.h"
#include "fabric/address_plan.h"
#include "os/steady_clock.h"
#include "wire/icrc.h"

namespace mrc::test {
namespace {

enum class Payload : uint8_t { kAbsent, kReal };

// An absent payload is neither copied nor summed, but its headers are both.
class CacheLink final : public Link {
 public:
  explicit CacheLink(Payload payload) : payload_(payload) {
    state_.carrier = PlaneSet::FirstN(fabric::AddressPlan().planes);
    state_.room.fill(kMaxBatch);
  }
  void JoinTo(CacheLink& other) { other_ = &other; }
  bool has_frames() const { return read_ != written_; }

  const LinkState& Poll(Instant /*now*/) override { return state_; }

  void Send(std::span<wire::TxFrame> frames, Instant /*now*/) override {
    for (const wire::TxFrame& frame : frames) {
      if (other_->written_ != kSlots) other_->Take(frame);
    }
  }

  size_t Receive(std::span<wire::RxFrame> frames, Instant /*now*/) override {
    size_t count = 0;
    for (; count < frames.size() && has_frames(); ++read_) {
      const Slot& slot = slots_[read_];
      if (!slot.frame.payload_absent ||
          slot.icrc == wire::HeaderIcrc(slot.frame.data + slot.ip_offset,
                                        slot.header_size - slot.ip_offset)) {
        frames[count++] = slot.frame;
      }
    }
    return count;
  }
  void Release() override {
    if (!has_frames()) read_ = written_ = 0;
  }

  bool PrepareWait() override { return false; }
  void Wait(Duration /*timeout*/) override {}
  void Wake() override {}
  void AppendCounters(std::vector<NamedCounter>& /*out*/) const override {}

 private:
  static constexpr size_t kSlots = 8 * kMaxBatch;
  static constexpr size_t kLine = 64;

  struct Slot {
    wire::RxFrame frame;
    uint32_t icrc;
    uint8_t ip_offset;
    uint8_t header_size;
    alignas(kLine) uint8_t bytes[kLine + wire::kMaxFrameSize];
  };

  void Take(const wire::TxFrame& frame) {
    Slot& slot = slots_[written_++];
    uint8_t* const start = slot.bytes + (-frame.header_size & (kLine - 1));
    const bool absent = payload_ == Payload::kAbsent && frame.payload_size != 0;
    slot.frame = {start, static_cast<uint32_t>(frame.size()), frame.plane,
                  absent};
    if (!absent) return wire::Serialize(frame, start);
    std::memcpy(start, frame.header, sizeof frame.header);
    slot.ip_offset = frame.ip_offset;
    slot.header_size = frame.header_size;
    slot.icrc = wire::HeaderIcrc(frame.header + frame.ip_offset,
                                 frame.header_size - frame.ip_offset);
  }

  const Payload payload_;
  CacheLink* other_ = nullptr;
  LinkState state_;
  std::vector<Slot> slots_{kSlots};
  size_t read_ = 0;
  size_t written_ = 0;
};

constexpr uint32_t kKey = 1;
constexpr uint32_t kDepth = 128;

IpAddress AddressOf(int host) {
  IpAddress address;
  address.bytes.front() = 0xFD;
  address.bytes.back() = static_cast<uint8_t>(host);
  return address;
}

struct End {
  End(int host, Payload payload, uint32_t size)
      : link(payload),
        engine({.info = {.address = AddressOf(host),
                         .planes = fabric::AddressPlan().planes,
                         .rate = Rate::Gbps(100),
                         .base_rtt = 50us},
                .link = &link,
                .clock = &clock,
                .peer_ports = &board}),
        buffer(size, static_cast<uint8_t>(host)),
        qp(**engine.qps().Create({.send_depth = kDepth}, {&cq, &cq})) {
    engine.AddRegion(
        kKey, {.base = buffer.data(), .length = size, .remote_write = true});
  }

  bool ConnectTo(int host, End& other) {
    link.JoinTo(other.link);
    engine.Turn();
    return engine.qps().Init(qp).ok() &&
           engine.qps()
               .Connect(qp,
                        {.peer = AddressOf(host), .peer_qpn = other.qp.qpn()})
               .ok() &&
           engine.qps().StartSending(qp, {}).ok();
  }

  SteadyClock clock;
  PeerPorts board;
  CacheLink link;
  CompletionQueue cq{kDepth};
  Engine engine;
  std::vector<uint8_t> buffer;
  Qp& qp;
};

// Streams signalled Writes of range(0) bytes.
void Protocol(benchmark::State& state, Payload payload) {
  const auto size = static_cast<uint32_t>(state.range(0));
  const auto sender = std::make_unique<End>(1, payload, size);
  const auto receiver = std::make_unique<End>(2, payload, size);
  if (!sender->ConnectTo(2, *receiver) || !receiver->ConnectTo(1, *sender)) {
    return state.SkipWithError("cannot connect");
  }

  const Sge source{.length = size, .key = kKey};
  const SendRequest write{.source{&source, 1}, .rkey = kKey, .signaled = true};
  std::array<Completion, kDepth> completions;
  size_t room = kDepth;
  Duration sending{};
  Duration receiving{};
  Instant start = sender->clock.Now();
  for ([[maybe_unused]] auto iteration : state) {
    for (; room != 0; --room) sender->engine.qps().PostSend(sender->qp, write);
    sender->engine.Turn();
    room = sender->cq.Pop(completions);
    const Instant middle = sender->clock.Now();
    sending += middle - start;
    while (receiver->link.has_frames()) receiver->engine.Turn();
    start = sender->clock.Now();
    receiving += start - middle;
  }

  const auto packets =
      static_cast<double>(receiver->qp.counters()[QpCounter::kPacketsReceived]);
  if (packets == 0 || sender->qp.state() != QpState::kSending ||
      (payload == Payload::kReal && receiver->buffer[0] != sender->buffer[0])) {
    return state.SkipWithError("the transfer failed");
  }
  state.counters["sender_ns"] = static_cast<double>(sending.count()) / packets;
  state.counters["receiver_ns"] =
      static_cast<double>(receiving.count()) / packets;
}
BENCHMARK_CAPTURE(Protocol, no_payload, Payload::kAbsent)->Arg(1 << 20);
BENCHMARK_CAPTURE(Protocol, payload, Payload::kReal)->Arg(1 << 20)->Arg(8);

// Half a round trip: one end takes the replies to its last Write, answers the
// other's, and posts its next.
void PingPong(benchmark::State& state) {
  constexpr uint32_t kSize = 8;
  auto end = std::make_unique<End>(1, Payload::kReal, kSize);
  auto other = std::make_unique<End>(2, Payload::kReal, kSize);
  if (!end->ConnectTo(2, *other) || !other->ConnectTo(1, *end)) {
    return state.SkipWithError("cannot connect");
  }
  const Sge source{.length = kSize, .key = kKey};
  const SendRequest write{.source{&source, 1}, .rkey = kKey, .signaled = true};
  std::array<Completion, 1> completion;
  for ([[maybe_unused]] auto iteration : state) {
    end->engine.Turn();
    end->cq.Pop(completion);
    if (end->engine.qps().PostSend(end->qp, write) != PostResult::kOk) {
      return state.SkipWithError("a Write did not complete");
    }
    end->engine.Transmit();
    std::swap(end, other);
  }
}
BENCHMARK(PingPong);

}  // namespace
}  // namespace mrc::test
