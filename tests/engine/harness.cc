#include "engine/harness.h"

#include <algorithm>
#include <cstring>

namespace mrc::test {
namespace {

void ExpectOk(const absl::Status& status) {
  EXPECT_TRUE(status.ok()) << status;
}

}  // namespace

bool IsBlank(const uint8_t* data, size_t size) {
  return size == 0 ||
         (data[0] == kBlank && std::memcmp(data, data + 1, size - 1) == 0);
}

Buffer::Buffer(sim::Host& host, size_t size, Region flags)
    : host_(host), memory_(size + 2 * kGuard, kBlank) {
  flags.base = data();
  flags.iova = address();
  flags.length = size;
  key_ = host.Register(flags);
}

Buffer::~Buffer() {
  host_.Deregister(key_);
  EXPECT_TRUE(IsBlank(memory_.data(), kGuard)) << "a write before a region";
  EXPECT_TRUE(IsBlank(data() + size(), kGuard)) << "a write after a region";
}

void Buffer::Randomize(uint64_t seed) {
  const Bytes bytes = RandomBytes(size(), seed);
  std::copy(bytes.begin(), bytes.end(), data());
}

void Buffer::Clear() { std::memset(data(), kBlank, size()); }

Endpoint::Endpoint(sim::Simulation& sim, int host, const QpSetup& setup)
    : sim_(sim),
      host_(host),
      setup_(setup),
      send_cq_(setup.cq_size, PollSoon()),
      receive_cq_(setup.cq_size, PollSoon()) {
  qp_ = engine()
            .qps()
            .Create(setup.queues,
                    {&send_cq_, &receive_cq_,
                     [this](QpEvent event) { events.push_back(event); }},
                    setup.service ? &*setup.service : nullptr)
            .value();
  Poll();
}

Endpoint::~Endpoint() { Destroy(); }

void Endpoint::Reset(Psn first_psn) {
  engine().qps().Reset(*qp_);
  setup_.send.first_psn = first_psn;
  sends.clear();
  receives.clear();
}

void Endpoint::Destroy() {
  if (qp_ != nullptr) engine().qps().Destroy(*qp_);
  qp_ = nullptr;
}

Engine& Endpoint::engine() {
  sim::Core& core = host().core(setup_.engine);
  core.Wake();
  return core.engine();
}

CompletionQueue::Callbacks Endpoint::PollSoon() {
  return {
      .notify = [this] { sim_.events().At(sim_.now(), [this] { Poll(); }); },
      .overflow = [] {}};
}

void Endpoint::Poll() {
  Completion completion;
  for (CompletionQueue* cq : {&send_cq_, &receive_cq_}) {
    cq->Arm(false);
    const bool receive = cq == &receive_cq_;
    while (cq->Pop({&completion, 1}) != 0) {
      if (const auto& handler = receive ? on_receive : on_send) {
        handler(completion);
      } else {
        (receive ? receives : sends).push_back(completion);
      }
    }
  }
}

void Endpoint::ConnectTo(const IpAddress& peer, Qpn peer_qpn,
                         Psn peer_first_psn) {
  ConnectConfig config = setup_.connect;
  config.peer = peer;
  config.peer_qpn = peer_qpn;
  config.first_psn = peer_first_psn;
  ExpectOk(engine().qps().Init(*qp_));
  ExpectOk(engine().qps().Connect(*qp_, config));
  ExpectOk(engine().qps().StartSending(*qp_, setup_.send));
}

PostResult Endpoint::Post(const SendRequest& request) {
  return setup_.service ? engine().qps().PostMessage(*qp_, {request})
                        : engine().qps().PostSend(*qp_, request);
}

void Endpoint::Write(const Sge& source, uint64_t address, uint32_t rkey,
                     std::optional<uint32_t> immediate) {
  EXPECT_EQ(Post({.id = writes_++,
                  .source = {&source, source.length == 0 ? 0U : 1U},
                  .remote_address = address,
                  .rkey = rkey,
                  .immediate = immediate.value_or(0),
                  .with_immediate = immediate.has_value(),
                  .signaled = true}),
            PostResult::kOk);
}

void Endpoint::PostReceives(int count) {
  for (; count > 0; --count) {
    EXPECT_EQ(engine().qps().PostReceive(*qp_, {receives_posted_++}),
              PostResult::kOk);
  }
}

void Connect(Endpoint& a, Endpoint& b) {
  a.ConnectTo(b.host().address(), b.qp().qpn(), b.setup().send.first_psn);
  b.ConnectTo(a.host().address(), a.qp().qpn(), a.setup().send.first_psn);
}

void SetFaults(sim::Simulation& sim, const std::string& faults,
               std::optional<int> sender) {
  ExpectOk(sim.SetFaults(faults, sender));
}

void Tap(sim::Simulation& sim,
         std::function<bool(const fabric::Route&, const wire::Packet&)> keep) {
  const uint16_t port =
      sim.config().settings.udp_port.value_or(wire::kMrcUdpPort);
  sim.network().set_tap([keep = std::move(keep), port](
                            const fabric::Route& route, wire::TxFrame& frame) {
    const Bytes bytes = BytesOf(frame);
    wire::Packet packet;
    EXPECT_EQ(ParseBytes(bytes, packet, {port, port}), wire::ParseResult::kOk);
    packet.plane = frame.plane;
    return keep(route, packet);
  });
}

std::vector<WorkStatus> Statuses(const std::vector<Completion>& completions) {
  std::vector<WorkStatus> statuses;
  statuses.reserve(completions.size());
  for (const Completion& one : completions) statuses.push_back(one.status);
  return statuses;
}

}  // namespace mrc::test
