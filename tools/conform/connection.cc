#include "connection.h"

#include <algorithm>
#include <bit>

#include "absl/strings/str_cat.h"
#include "mrc.h"

namespace mrc::conform {
namespace {

using wire::Opcode;

constexpr int kMostImmediates = 4;
// Room in the region beyond one window of packets.
constexpr int kSparePackets = 256;
// How much later than the answer to a probe an earlier packet is looked for.
constexpr Duration kReordering = 2ms;
constexpr Duration kGreetingInterval = 20ms;
constexpr Duration kPollInterval = 500us;

}  // namespace

Connection::Match HasOpcode(Opcode opcode) {
  return [=](const Packet& packet) { return packet.Is(opcode); };
}

Connection::Match AnswerToProbe(uint16_t id) {
  return [=](const Packet& packet) {
    return packet.Is(Opcode::kSack) && packet.sack.answers_probe &&
           static_cast<uint16_t>(packet.sack.ack_psn_offset) == id;
  };
}

Connection::Connection(Trial& trial, const QpOptions& options)
    : builder_(trial.bench().builder),
      trial_(trial),
      slot_(options.slot),
      first_psn_(options.first_psn),
      mpr_(options.mpr_steps * trial.bench().agent.device().mpr_resolution),
      dynamic_mpr_(options.dynamic_mpr),
      sorted_(trial.packets().size()) {
  if (mpr_ > trial.bench().agent.device().max_mpr) {
    Unsupported(absl::StrCat("the device has no MPR of ", mpr_));
  }
  if (options.dynamic_mpr && !trial.profile().dynamic_mpr) {
    Unsupported("the device has no dynamic MPR");
  }
  if (options.service_time && !trial.profile().service_time) {
    Unsupported("the device has no service time");
  }
  on_probe = [this](const Packet& probe) {
    trial_.Send({SackFrame(probe, EmptySack(probe))});
  };
  Connect(options);
  if (options.greet) Greet();
}

Connection::~Connection() {
  trial_.bench().agent.Call("close", {uint64_t(slot_)}).IgnoreError();
}

void Connection::Connect(const QpOptions& options) {
  region_size_ = (window() + kSparePackets) * mtu();
  const AgentProcess::Numbers opened = Call("open", {region_size_}, 3);
  device_qpn_ = Qpn(static_cast<uint32_t>(opened[0]));
  region_address_ = opened[1];
  region_key_ = static_cast<uint32_t>(opened[2]);

  Bench& bench = trial_.bench();
  do {
    qpn_ = Qpn::InBlock(bench.last_qpn.block(), bench.last_qpn.low16() + 1);
    bench.last_qpn = qpn_;
  } while (qpn_.low16() == device_qpn_.low16());

  const int capabilities =
      (options.dynamic_mpr ? MRC_QP_CAP_DYNAMIC_MPR : 0) |
      (options.trim_nacks ? 0 : MRC_QP_CAP_TRIM_NACK_DEST_UNSUPPORTED) |
      (options.service_time ? 0 : MRC_QP_CAP_SVC_TIME_DEST_UNSUPPORTED);
  AgentProcess::Numbers attributes = {wire::Load64(&builder_.source.bytes[0]),
                                      wire::Load64(&builder_.source.bytes[8]),
                                      qpn_.value()};
  for (const int attribute :
       {IBV_MTU_256 + std::countr_zero(mtu() / 256),
        static_cast<int>(first_psn_.value()), mpr_, immediates(), capabilities,
        options.timeout, options.linear_retries, options.exponential_retries}) {
    attributes.push_back(attribute);
  }
  attributes.insert(attributes.end(), options.vendor_cfg.begin(),
                    options.vendor_cfg.end());
  Call("connect", attributes);
}

// Either end may have to look up a neighbour first, and drop frames meanwhile.
// A device that answers no probe is left for the test itself to judge.
void Connection::Greet() {
  const Instant deadline = Now() + trial_.bench().patience;
  do {
    SendProbe(DataEnvelope());
  } while (Find(HasOpcode(Opcode::kSack), kGreetingInterval) == nullptr &&
           Now() < deadline);
  Forget();
}

int Connection::immediates() const {
  return std::min(trial_.bench().agent.device().max_immediates,
                  kMostImmediates);
}

void Connection::RequireImmediates() const {
  if (immediates() == 0) Unsupported("the device takes no immediates");
}

void Connection::Pump(Instant until) {
  // Another connection may have received packets of this one.
  const bool backlog =
      std::any_of(trial_.packets().begin() + static_cast<ptrdiff_t>(sorted_),
                  trial_.packets().end(),
                  [](const Packet& packet) { return packet.from_device; });
  trial_.Receive(backlog ? kLongAgo : until);
  for (const size_t end = trial_.packets().size(); sorted_ < end;) {
    const Packet& packet = trial_.packets()[sorted_++];
    const bool for_the_node = packet.Is(Opcode::kEndpointRequest) ||
                              packet.Is(Opcode::kEndpointResponse);
    if (!packet.from_device || (packet.bth.dest_qpn != qpn_ && !for_the_node)) {
      continue;
    }
    inbox_.push_back(&packet);
    if (packet.Is(Opcode::kProbe)) on_probe(packet);
    if (packet.is_data()) on_data(packet);
  }
}

bool Connection::RunUntil(const std::function<bool()>& done, Duration limit) {
  const Instant deadline = Now() + limit;
  // Looks once more after the deadline, in case this process was stopped.
  for (bool late = false; !done(); Pump(deadline)) {
    if (late) return false;
    late = Now() >= deadline;
  }
  return true;
}

bool Connection::RunUntil(const std::function<bool()>& done) {
  return RunUntil(done, trial_.bench().patience);
}

void Connection::RunFor(Duration time) {
  RunUntil([] { return false; }, time);
}

const Packet* Connection::Find(const Match& match, Duration limit) {
  size_t at = forgotten_;
  const bool found = RunUntil(
      [&] {
        while (at < inbox_.size() && !match(*inbox_[at])) ++at;
        return at < inbox_.size();
      },
      limit);
  return found ? inbox_[at] : nullptr;
}

std::string Connection::Nothing() const {
  return absl::StrCat("none in ", trial_.bench().patience / 1ms, " ms");
}

const Packet& Connection::Await(const std::string& what, const Match& match) {
  const Packet* packet = Find(match, trial_.bench().patience);
  if (packet == nullptr) Fail({what, "one", Nothing()});
  return *packet;
}

const Packet& Connection::Need(const std::string& what, const Match& match) {
  const Packet* packet = Find(match, trial_.bench().patience);
  if (packet == nullptr) Inconclusive(absl::StrCat(what, ": ", Nothing()));
  return *packet;
}

std::vector<const Packet*> Connection::All(const Match& match) const {
  std::vector<const Packet*> packets;
  for (size_t i = forgotten_; i < inbox_.size(); ++i) {
    if (match(*inbox_[i])) packets.push_back(inbox_[i]);
  }
  return packets;
}

void Connection::ExpectNone(const std::string& what, const Match& match) {
  Settle();
  if (const Packet* packet = Find(match)) {
    Fail({what, "none", "one", packet->number});
  }
}

Envelope Connection::DataEnvelope() const {
  const TransportSettings& settings = builder_.settings;
  return {settings.trimming ? settings.dscp.trimmable : settings.dscp.no_trim,
          wire::Ecn::kCapable};
}

Envelope Connection::ControlEnvelope() const { return {trial_.dscp().control}; }

wire::Bth Connection::ReliabilityBth(Opcode opcode, Psn psn) const {
  return {.opcode = opcode,
          .pkey = builder_.settings.reliability_pkey,
          .dest_qpn = device_qpn_,
          .psn = psn};
}

uint16_t Connection::SendProbe(const Envelope& envelope, Psn psn,
                               std::optional<wire::Timestamp> timestamp) {
  const wire::Probe probe{++last_probe_id_, qpn_.low16(), device_qpn_.low16(),
                          timestamp};
  trial_.Send(
      {builder_.Control(envelope, ReliabilityBth(Opcode::kProbe, psn), probe)});
  return probe.id;
}

// In the data class, which no earlier packet is slower than.
const Packet& Connection::Mark() {
  return Need("answer to the probe that marks a step",
              AnswerToProbe(SendProbe(DataEnvelope())));
}

void Connection::Settle() {
  Mark();
  RunFor(kReordering);
  Mark();
}

wire::Sack Connection::EmptySack(const Packet& trigger) const {
  wire::Sack sack;
  Echo(trigger, sack);
  sack.cack_psn = PsnAt(-1);
  sack.answers_probe = !trigger.is_data();
  sack.ack_psn_offset = static_cast<int16_t>(trigger.probe.id);
  sack.mpr = static_cast<uint8_t>(dynamic_mpr_ ? mpr_ : 0);
  return sack;
}

Bytes Connection::SackFrame(const Packet& trigger,
                            const wire::Sack& sack) const {
  wire::Bth bth =
      ReliabilityBth(Opcode::kSack, sack.answers_probe ? Psn() : sack.cack_psn);
  bth.retransmit = trigger.bth.retransmit;
  wire::Sack sent = sack;
  if (builder_.settings.bitmap_msb_first) {
    sent.bitmap = wire::ReverseBitmap(sack.bitmap);
  }
  return builder_.Control(ControlEnvelope(), bth, sent);
}

AgentProcess::Numbers Connection::Call(const char* command,
                                       AgentProcess::Numbers arguments,
                                       size_t results) {
  arguments.insert(arguments.begin(), slot_);
  const auto answer = trial_.bench().agent.Call(command, arguments);
  if (!answer.ok()) {
    // A lost agent, or a host with no room for a QP, breaks no clause.
    if (!trial_.bench().agent.health().ok() ||
        absl::string_view(command) == "open") {
      Inconclusive(std::string(answer.status().message()));
    }
    Fail({absl::StrCat("the agent's '", command, "'"), "success",
          std::string(answer.status().message())});
  }
  if (answer->size() < results) Inconclusive("the agent's answer is too short");
  return *answer;
}

bool Connection::PollUntil(const std::function<bool()>& done) {
  const Instant deadline = Now() + trial_.bench().patience;
  for (bool late = false; !done(); RunFor(kPollInterval)) {
    if (late) return false;
    late = Now() >= deadline;
  }
  return true;
}

std::optional<Completion> Connection::Poll() {
  const AgentProcess::Numbers entry = Call("poll");
  if (entry.size() < 5) return std::nullopt;
  return Completion{entry[0], static_cast<ibv_wc_status>(entry[1]),
                    static_cast<ibv_wc_opcode>(entry[2]),
                    static_cast<uint32_t>(entry[3]),
                    static_cast<uint32_t>(entry[4])};
}

Completion Connection::AwaitCompletion(uint64_t id, ibv_wc_status status) {
  std::optional<Completion> completion;
  if (!PollUntil([&] { return (completion = Poll()).has_value(); })) {
    Fail({absl::StrCat("completion of request ", id), "one", Nothing()});
  }
  Expect("wr_id of the next completion", id, completion->id);
  Expect("ibv_wc_status", status, completion->status);
  return *completion;
}

void Connection::ExpectNoCompletion() {
  Settle();
  if (const std::optional<Completion> completion = Poll()) {
    Fail({"completion", "none yet",
          absl::StrCat("that of request ", completion->id, ", with status ",
                       completion->status)});
  }
}

void Connection::AwaitErrorState() {
  uint64_t state = 0;
  PollUntil([&] { return (state = Call("query", {}, 2)[0]) == IBV_QPS_ERR; });
  Expect("ibv_qp_state", IBV_QPS_ERR, state);
}

}  // namespace mrc::conform
