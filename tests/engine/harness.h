// What a program would hold, on a simulated host: buffers and QPs.

#ifndef MRC_TESTS_ENGINE_HARNESS_H_
#define MRC_TESTS_ENGINE_HARNESS_H_

#include <gtest/gtest.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "sim/simulation.h"
#include "wire/packet_builder.h"

namespace mrc::test {

// What memory holds until something is written to it.
inline constexpr uint8_t kBlank = 0xEE;

bool IsBlank(const uint8_t* data, size_t size);

// Registered memory between guard bytes, which are checked on destruction.
// Requests name it by an address that is not its own.
class Buffer {
 public:
  // Takes the region's flags from `flags`.
  Buffer(sim::Host& host, size_t size, Region flags = {.remote_write = true});
  Buffer(const Buffer&) = delete;
  ~Buffer();

  uint32_t key() const { return key_; }
  size_t size() const { return memory_.size() - 2 * kGuard; }
  uint8_t* data() { return memory_.data() + kGuard; }
  static uint64_t address(size_t offset = 0) { return 0x7F0000001000 + offset; }
  Sge Slice(size_t offset, size_t length) const {
    return {address(offset), static_cast<uint32_t>(length), key_};
  }

  void Randomize(uint64_t seed);
  void Clear();
  Bytes Read(size_t offset, size_t length) {
    return {data() + offset, data() + offset + length};
  }
  bool blank() { return IsBlank(data(), size()); }

 private:
  static constexpr size_t kGuard = 64;

  sim::Host& host_;
  Bytes memory_;
  uint32_t key_;
};

// The attributes of one end of a connection.
struct QpSetup {
  QueueConfig queues{.send_depth = 1024,
                     .receive_depth = 1024,
                     .max_sges = 4,
                     .max_inline = 256};
  ConnectConfig connect{};
  SendConfig send{};
  int engine = 0;
  uint32_t cq_size = 4096;
  std::optional<message::Setup> service{};  // For a verbs QP.
};

// A QP and its completion queues, which are polled as soon as they fill.
class Endpoint {
 public:
  Endpoint(sim::Simulation& sim, int host, const QpSetup& setup = {});
  Endpoint(const Endpoint&) = delete;
  ~Endpoint();

  sim::Host& host() { return sim_.host(host_); }
  // The engine gets a turn afterwards.
  Engine& engine();
  Qp& qp() { return *qp_; }
  const QpSetup& setup() const { return setup_; }
  uint64_t count(QpCounter counter) const { return qp_->counters()[counter]; }

  // Takes the QP from reset to sending.
  void ConnectTo(const IpAddress& peer, Qpn peer_qpn, Psn peer_first_psn);
  // To reset, from which it can connect again, sending from `first_psn`.
  void Reset(Psn first_psn);
  void Destroy();

  PostResult Post(const SendRequest& request);
  // Posts a signalled write, with an immediate if one is given. Its id counts
  // this endpoint's calls from 0.
  void Write(const Sge& source, uint64_t address, uint32_t rkey,
             std::optional<uint32_t> immediate = std::nullopt);
  // Their ids count from 0 as well.
  void PostReceives(int count);

  std::vector<Completion> sends;
  std::vector<Completion> receives;
  std::vector<QpEvent> events;
  // If set, these take the completions instead.
  std::function<void(const Completion&)> on_send;
  std::function<void(const Completion&)> on_receive;

 private:
  CompletionQueue::Callbacks PollSoon();
  void Poll();

  sim::Simulation& sim_;
  const int host_;
  QpSetup setup_;
  CompletionQueue send_cq_;
  CompletionQueue receive_cq_;
  Qp* qp_ = nullptr;
  uint64_t writes_ = 0;
  uint64_t receives_posted_ = 0;
};

void Connect(Endpoint& a, Endpoint& b);

// Two connected endpoints.
struct Connection {
  explicit Connection(sim::Simulation& sim, const QpSetup& setup = {},
                      int host_a = 0, int host_b = 1)
      : a(sim, host_a, setup), b(sim, host_b, setup) {
    Connect(a, b);
  }

  // What `a` knows of its paths to `b`.
  PeerReport Paths() { return a.engine().reporter().Paths(b.host().address()); }

  Endpoint a;
  Endpoint b;
};

void SetFaults(sim::Simulation& sim, const std::string& faults,
               std::optional<int> sender = std::nullopt);

// Shows each packet that leaves a host to `keep`, and loses it unless that
// returns true.
void Tap(sim::Simulation& sim,
         std::function<bool(const fabric::Route&, const wire::Packet&)> keep);

std::vector<WorkStatus> Statuses(const std::vector<Completion>& completions);

}  // namespace mrc::test

#endif  // MRC_TESTS_ENGINE_HARNESS_H_
