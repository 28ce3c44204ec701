// Ping-pong: one rank answers each message with one of the same size.
//
// As in perftest, an end watches the last byte of its buffer. That says nothing
// of other packets, which MRC places in any order, so a message of several
// packets, or one to be verified, carries an immediate instead. So does one
// in GPU memory, which the CPU cannot watch.

#include <array>
#include <atomic>
#include <bit>
#include <thread>

#include "measure/latency_histogram.h"
#include "measure/run.h"

namespace mrc::perf {
namespace {

constexpr uint64_t kPollsPerClock = 16;

class PingPong {
 public:
  explicit PingPong(Run& run)
      : run_(run),
        by_immediate_(run.test.Immediates() || run.size > run.endpoint.mtu() ||
                      run.endpoint.any_on_gpu()),
        outgoing_(run.endpoint.SendRing(0), run.size),
        incoming_(run.endpoint.ReceiveRing(0), run.size) {}

  absl::Status Ping(LatencyHistogram& histogram);
  absl::Status Pong();

 private:
  // Differs from the one before, and from what a fresh buffer holds.
  static uint8_t Marker(uint64_t number) { return 1 + number % 127; }

  absl::Status Send();
  bool HasArrived() const;
  absl::Status Receive();
  template <typename Condition>
  absl::Status PollUntil(Condition done);
  absl::Status Finish();

  Run& run_;
  const bool by_immediate_;
  const std::span<uint8_t> outgoing_;
  const std::span<uint8_t> incoming_;
  Write write_ = {};
  uint64_t sent_ = 0;
  uint64_t immediates_ = 0;
  uint64_t received_ = 0;
  uint64_t polls_ = 0;
  Instant now_ = Now();  // Only as fresh as the monitor needs.
};

absl::Status PingPong::Ping(LatencyHistogram& histogram) {
  Instant start = Now();
  while (sent_ < run_.MessagesPerQp() && start < run_.deadline) {
    absl::Status status = Send();
    if (status.ok()) status = PollUntil([&] { return HasArrived(); });
    if (status.ok()) status = Receive();
    const Instant end = Now();
    if (!status.ok()) {
      run_.meter.OnAbort(end);
      return status;
    }
    if (run_.meter.OnCompletions(1, end)) histogram.Add(end - start);
    start = end;
  }
  run_.monitor.OnSent(run_);
  return Finish();
}

absl::Status PingPong::Pong() {
  run_.monitor.OnSent(run_);
  while (true) {
    absl::Status status =
        PollUntil([&] { return HasArrived() || run_.monitor.all_sent(); });
    if (!status.ok()) return status;
    if (!HasArrived()) return Finish();
    status = Receive();
    if (status.ok()) status = Send();
    if (!status.ok()) return status;
  }
}

// The peer has answered the last message, so its buffer is free to change.
absl::Status PingPong::Send() {
  absl::Status status =
      PollUntil([&] { return sent_ - run_.sent_messages < run_.test.depth; });
  if (!status.ok()) return status;
  if (run_.test.verify) {
    status = run_.Fill(0, sent_, outgoing_.data());
    if (!status.ok()) return status;
  } else if (!run_.endpoint.buffer().on_gpu()) {
    outgoing_.back() = Marker(sent_);
  }
  run_.endpoint.Prepare(write_, {0, WorkId::Kind::kMessage}, 0, run_.size);
  if (by_immediate_) write_.SetImmediate(static_cast<uint32_t>(sent_));
  ++sent_;
  return run_.endpoint.Post(0, {&write_, 1});
}

bool PingPong::HasArrived() const {
  if (by_immediate_) return immediates_ > received_;
  return std::atomic_ref(incoming_.back()).load(std::memory_order_acquire) ==
         Marker(received_);
}

absl::Status PingPong::Receive() {
  const uint64_t number = received_++;
  if (run_.test.verify) {
    absl::Status status = run_.Verify(0, number, incoming_.data());
    if (!status.ok()) return status;
  }
  return by_immediate_ ? run_.endpoint.PostReceives(0, 1) : absl::OkStatus();
}

template <typename Condition>
absl::Status PingPong::PollUntil(Condition done) {
  std::array<ibv_wc, 8> room;
  while (!done()) {
    // Before the poll, so that it adds nothing once the message is here.
    if (++polls_ % kPollsPerClock == 0) now_ = Now();
    absl::Status status = run_.monitor.OnTurn(now_, run_);
    std::span<ibv_wc> completions = room;
    if (status.ok()) status = run_.endpoint.Poll(run_.thread, completions);
    if (!status.ok()) return status;
    for (const ibv_wc& completion : completions) {
      const auto id = std::bit_cast<WorkId>(completion.wr_id);
      ++(id.kind == WorkId::Kind::kReceive ? immediates_ : run_.sent_messages);
    }
  }
  return absl::OkStatus();
}

absl::Status PingPong::Finish() {
  absl::Status status = PollUntil(
      [&] { return run_.sent_messages == sent_ && run_.monitor.all_sent(); });
  // The next round may watch the same byte.
  if (status.ok() && !run_.endpoint.buffer().on_gpu()) incoming_.back() = 0;
  return status;
}

absl::Status Rest(Run& run) {
  run.monitor.OnSent(run);
  absl::Status status;
  while (status.ok() && !run.monitor.all_sent()) {
    std::this_thread::sleep_for(1ms);
    status = run.monitor.OnTurn(Now(), run);
  }
  return status;
}

}  // namespace

absl::Status RunWriteLat(Run& run) {
  if (run.endpoint.partners().empty()) return Rest(run);
  if (!run.endpoint.partners()[0].is_target) return PingPong(run).Pong();
  LatencyHistogram histogram;
  absl::Status status = PingPong(run).Ping(histogram);
  run.latency = histogram.Summary();
  return status;
}

}  // namespace mrc::perf
