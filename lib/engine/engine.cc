// The engine's loop. What a program does to its QPs is in engine_qps.cc.

#include "engine/engine.h"

#include <algorithm>
#include <new>
#include <utility>

#include "absl/cleanup/cleanup.h"

namespace mrc {
namespace {

// How often to ask a GPU, or the link, whether it has finished.
constexpr Duration kWaitingInterval = 2us;
constexpr Duration kRestWithoutMemory = 1ms;
// A look at the peers' ports visits every peer, and any peer can ask for
// another.
constexpr Duration kPeerPortsRestPerPeer = 1us;

static_assert(FrameBatch::kCapacity <= kMaxBatch);

// Empties `batch`. Returns false if the queue has overflowed.
bool Flush(CompletionQueue& cq, std::vector<Completion>& batch) {
  const absl::Cleanup clear = [&] { batch.clear(); };
  return batch.empty() || cq.Push(batch);
}

TransportSettings SettingsFor(const Engine::Options& options) {
  TransportSettings settings = options.settings;
  settings.plan.planes = options.info.planes;
  return settings;
}

}  // namespace

Engine::Engine(Options options)
    : options_(std::move(options)),
      link_(*options_.link),
      context_(*this, SettingsFor(options_), options_.max_held_packets,
               options_.guard != nullptr ? *options_.guard : idle_guard_),
      endpoint_(context_, *options_.peer_ports),
      random_(options_.seed),
      next_index_(static_cast<uint16_t>(random_.Next())),
      probe_runner_(context_, *options_.clock,
                    Qpn::InBlock(options_.info.first_block + options_.index,
                                 Qpn::kLoopIndex),
                    static_cast<uint32_t>(options_.seed)) {
  const LinkInfo& info = options_.info;
  const TransportSettings& settings = options_.settings;
  context_.address = info.address;
  context_.ports = info.ports;
  context_.congestion = {.rate = info.rate,
                         .least_base_rtt = info.base_rtt,
                         .max_window = info.max_window,
                         .mtu = info.max_mtu,
                         .trimming = settings.trimming};
  context_.logger = options_.logger;
  context_.placer = options_.placer;
  context_.burst_bytes = info.burst_bytes;
  context_.has_ended = [this](const IpAddress& peer, Qpn qpn) {
    return link_.HasEnded(peer, qpn);
  };
  send_budget_ -= send_budget_ % context_.BurstOf(info.max_mtu);
  parse_options_ = {settings.udp_port.value_or(wire::kMrcUdpPort),
                    settings.udp_port.value_or(wire::kRoceUdpPort),
                    settings.dscp, settings.strict && settings.trimming};
}

Engine::~Engine() = default;

bool Engine::Turn() try {
  const uint64_t sent = frames_sent_;
  PollLink();
  const size_t received = ReceiveBatch();
  if (received != 0) {
    context_.now = options_.clock->Now();
    SettleTouched();
    // Replies must not wait behind the copying of a batch of data.
    context_.frames.Flush();
  }
  RunTimers();
  SendData();
  if (context_.reader != nullptr) {
    // Only now, when no frame refers to what the reader may overwrite.
    context_.reader->Poll(context_.now);
    context_.placer->Poll(received == received_.size());
  }
  return received != 0 || frames_sent_ != sent;
} catch (const std::bad_alloc&) {
  return OnNoMemory();
}

bool Engine::Transmit() try {
  const uint64_t sent = frames_sent_;
  PollLink();
  SendData();
  if (context_.reader != nullptr) context_.reader->Poll(context_.now);
  return frames_sent_ != sent;
} catch (const std::bad_alloc&) {
  return OnNoMemory();
}

bool Engine::OnNoMemory() {
  rest_until_ = context_.now + kRestWithoutMemory;
  context_.frames.Flush();
  return false;
}

Instant Engine::NextDeadline() const {
  if (context_.now < rest_until_) [[unlikely]]
    return rest_until_;
  if (scheduler_.CanSend() || !touched_.empty() || link_state_ == nullptr ||
      link_state_->network_version != network_version_) {
    return kLongAgo;
  }
  return std::min(
      {qp_timers_.next(), peer_timers_.next(), NextPeerPortsLook(),
       endpoint_.next_announcement(), probe_runner_.next_event(),
       link_state_->next_event,
       waiting_.empty() ? kNever : context_.now + kWaitingInterval});
}

void Engine::Send(std::span<wire::TxFrame> frames) {
  if (!context_.host_placer.Finish()) return;
  frames_sent_ += frames.size();
  try {
    link_.Send(frames, context_.now);
  } catch (const std::bad_alloc&) {
    // They are lost, like any that a link has no room for.
  }
}

void Engine::PollLink() {
  context_.now = options_.clock->Now();
  const LinkState& state = link_.Poll(context_.now);
  link_state_ = &state;
  context_.externals_released = state.externals_released;
  context_.room = state.room;
  carrier_ = state.carrier;

  if (const uint32_t most =
          std::min(state.max_window, options_.info.max_window);
      most != context_.congestion.max_window) {
    context_.congestion.max_window = most;
    for (EnginePeer* peer : peer_order_) {
      peer->congestion->Limit(most);
      scheduler_.Update(*peer);
    }
  }

  if (const PlaneSet up = state.carrier & enabled_ports_; up != ports_up_) {
    ports_up_ = up;
    if (options_.on_carrier) options_.on_carrier(up);
  }
  if (state.network_version != network_version_) {
    network_version_ = state.network_version;
    peer_ports_expiry_ =
        kLongAgo;  // So that every peer's carrier is set again.
    if (options_.on_network_change) options_.on_network_change();
  }
  if ((state.carrier & open_ports_) != endpoint_.carrier()) {
    endpoint_.SetCarrier(state.carrier & open_ports_);
  } else if (context_.now < NextPeerPortsLook()) {
    return;
  }
  next_peer_ports_look_ =
      context_.now + kPeerPortsRestPerPeer * std::ssize(peer_order_);
  peer_ports_version_ = options_.peer_ports->version();
  peer_ports_expiry_ = kNever;
  for (EnginePeer* peer : peer_order_) UpdateCarrier(*peer);
}

Instant Engine::NextPeerPortsLook() const {
  return options_.peer_ports->version() == peer_ports_version_
             ? peer_ports_expiry_
             : std::min(peer_ports_expiry_, next_peer_ports_look_);
}

void Engine::UpdateCarrier(EnginePeer& peer) {
  const PeerPorts::Report report =
      options_.peer_ports->Find(peer.address, context_.now);
  peer_ports_expiry_ = std::min(peer_ports_expiry_, report.expires);
  const PlaneSet unusable = link_.UnusablePlanes(peer.source, peer.address);
  peer.health.SetCarrier(endpoint_.carrier(),
                         PlaneSet(report.down.bits() | unusable.bits()));
  SetTimer(peer);
}

size_t Engine::ReceiveBatch() {
  const size_t count = link_.Receive(received_, context_.now);
  if (count == 0) return 0;
  const absl::Cleanup release = [this] {
    if (!context_.host_placer.Finish()) context_.frames.Discard();
    link_.Release();
  };
  context_.received_at = context_.now;
  context_.receive_backlog = link_.Poll(context_.now).backlog;
  if (context_.placer != nullptr) {
    context_.receive_backlog =
        std::max(context_.receive_backlog, context_.placer->Fullness());
  }
  for (size_t i = 0; i < count; ++i) {
    const std::optional<EngineCounter> counter = Accept(received_[i]);
    if (!counter) continue;
    const bool intact = counter == EngineCounter::kUnknownQp ||
                        counter == EngineCounter::kEndpointResponses;
    if ((!intact && counter != EngineCounter::kBadIcrc) ||
        !probe_runner_.Claim(received_[i], packet_, intact)) {
      ++counters_[*counter];
    }
  }
  return count;
}

// Passes a frame to its QP, or returns the counter that says what else it was.
[[gnu::always_inline]] inline std::optional<EngineCounter> Engine::Accept(
    const wire::RxFrame& frame) {
  const wire::Packet& packet = packet_;
  wire::ParseResult result{};
  if (!context_.host_placer.FinishAfter([&](wire::SideCopy& previous) {
        result = wire::Parse(frame, parse_options_, packet_, previous);
      })) [[unlikely]] {
    context_.frames.Discard();
    result = wire::Parse(frame, parse_options_, packet_);
  }
  switch (result) {
    case wire::ParseResult::kOk:
      break;
    case wire::ParseResult::kNotMrc:
      return EngineCounter::kNotMrc;
    case wire::ParseResult::kMalformed:
      return EngineCounter::kMalformed;
    case wire::ParseResult::kBadIcrc:
      return EngineCounter::kBadIcrc;
  }
  // Its reply will go at once, and must count the time that has passed.
  if (context_.settings.strict) context_.now = options_.clock->Now();
  if (packet.destination != context_.address &&
      !sources_.contains(packet.destination)) {
    return EngineCounter::kWrongAddress;
  }
  if (!wire::IsWrite(packet.bth.opcode)) {
    if (packet.bth.opcode == wire::Opcode::kEndpointRequest ||
        packet.bth.opcode == wire::Opcode::kEndpointResponse) {
      return AcceptEndpointOp(packet);
    }
    if (packet.bth.opcode >= wire::Opcode::kProbe && AcceptHandshake(packet)) {
      return std::nullopt;
    }
  }

  if (last_addressed_ == nullptr ||
      last_addressed_->qpn() != packet.bth.dest_qpn) {
    const auto found = qps_.find(packet.bth.dest_qpn.value());
    if (found == qps_.end()) return EngineCounter::kUnknownQp;
    last_addressed_ = found->second.get();
  }
  EngineQp& qp = *last_addressed_;
  if (qp.peer == nullptr) return EngineCounter::kUnknownQp;
  if (packet.source != qp.peer->address ||
      packet.destination != qp.peer->source) {
    return EngineCounter::kWrongAddress;
  }
  if (!qp.Admits(packet)) [[unlikely]] {
    Touch(qp);
    return EngineCounter::kWrongPkey;
  }
  qp.Try([&] { qp.OnPacket(packet); });
  if (qp.state() != QpState::kError) qp.peer->prober_qp = &qp;
  Touch(qp);
  return std::nullopt;
}

// Returns whether the packet was only for a QP's handshake.
[[gnu::noinline]] bool Engine::AcceptHandshake(const wire::Packet& packet) {
  if (context_.settings.strict || packet.trim != wire::Trim::kNone)
    return false;
  const bool greeting = wire::Greeting::Follows(packet.bth);
  const wire::ProbeMark mark = packet.bth.opcode == wire::Opcode::kProbe
                                   ? packet.probe.mark()
                                   : wire::ProbeMark::kNone;
  if (!greeting && mark == wire::ProbeMark::kNone) return false;

  const Qpn qpn = packet.bth.dest_qpn;
  std::optional<wire::Greeting> answer;
  if (const auto found = qps_.find(qpn.value()); found != qps_.end()) {
    EngineQp& qp = *found->second;
    if (greeting) {
      qp.OnGreeting(packet);
      Touch(qp);
    } else {
      answer = qp.OnMarkedProbe(packet);
    }
  } else if (!greeting &&
             qpn.block() == options_.info.first_block + options_.index) {
    answer = {.state = wire::Greeting::State::kDestroyed, .source = qpn};
  }
  if (answer) endpoint_.Greet(packet, *answer);
  return mark != wire::ProbeMark::kGreetMeIfGone;
}

EngineCounter Engine::AcceptEndpointOp(const wire::Packet& packet) {
  if (!context_.settings.IsPlainPkey(packet.bth.pkey))
    return EngineCounter::kWrongPkey;
  if (packet.trim != wire::Trim::kNone || packet.bth.dest_qpn != kEndpointQpn) {
    return EngineCounter::kMalformed;
  }
  if (packet.bth.opcode == wire::Opcode::kEndpointResponse) {
    return EngineCounter::kEndpointResponses;
  }
  if (packet.endpoint_request.op > wire::EndpointOp::kEvProbe) {
    return EngineCounter::kMalformed;
  }
  endpoint_.Hear(packet);
  if (link_.AnswersEndpointRequests()) {
    const auto peer = peers_.find(PeerKey{packet.source, packet.destination});
    endpoint_.Answer(packet,
                     peer == peers_.end() ? nullptr : peer->second.get());
  }
  return EngineCounter::kEndpointRequests;
}

void Engine::RunTimers() {
  const Instant now = context_.now;
  while (EngineQp* qp = qp_timers_.PopDue(now)) {
    qp->Try([&] { qp->OnDeadline(); });
    Touch(*qp);
  }
  while (EnginePeer* peer = peer_timers_.PopDue(now)) {
    const Duration timeout = peer->delays.Timeout();
    if (peer->prober_qp != nullptr && now >= peer->prober.NextRound(timeout)) {
      for (const PathId path : peer->prober.Round(now, timeout)) {
        peer->prober_qp->SendProbe(path);
      }
    }
    SetTimer(*peer);
  }
  if (now >= endpoint_.next_announcement()) {
    for (EnginePeer* peer : peer_order_) endpoint_.Announce(*peer);
    endpoint_.OnAnnounced();
  }
  if (now >= probe_runner_.next_event()) probe_runner_.OnTimer(ports_up_);
  for (EngineQp* qp : waiting_) {
    qp->waiting = false;
    Touch(*qp);
  }
  waiting_.clear();
}

void Engine::SendData() {
  if (!touched_.empty()) SettleTouched();
  if (scheduler_.HasReady()) {
    PlaneSet with_room;
    for (const PlaneId plane : carrier_) {
      if (context_.room[plane.index()] != 0) with_room.insert(plane);
    }
    context_.ports_with_room = with_room;
    scheduler_.Run(send_budget_, context_, [&](EngineQp& qp) { Touch(qp); });
    // Data must not wait for the bookkeeping.
    context_.frames.Flush();
    SettleTouched();
  }
  context_.frames.Flush();
  if (frames_sent_ != frames_at_poll_) {
    // What was sent may have changed when the link next needs us.
    frames_at_poll_ = frames_sent_;
    link_state_ = &link_.Poll(context_.now);
  }
}

void Engine::Touch(EngineQp& qp) {
  if (!std::exchange(qp.touched, true)) touched_.push_back(&qp);
}

void Engine::SettleTouched() {
  for (EngineQp* qp : touched_) {
    qp->touched = false;
    qp->Try([&] { Settle(*qp); });
    const bool starved = qp->TakeShortage();
    if (starved) [[unlikely]] {
      rest_until_ = context_.now + kRestWithoutMemory;
      qp->Try([&] { Flush(*qp->outputs.send_cq, completions_); });
    }
    if ((starved || qp->IsWaiting()) && !std::exchange(qp->waiting, true)) {
      waiting_.push_back(qp);
    }
    scheduler_.Update(*qp);
    qp_timers_.FireBy(*qp, qp->deadline());
    if (EnginePeer* peer = qp->peer) {
      if (qp->state() == QpState::kError && peer->prober_qp == qp) {
        peer->prober_qp = nullptr;
      }
      SetTimer(*peer);
    }
  }
  touched_.clear();
}

void Engine::Settle(EngineQp& qp) {
  qp.Settle();
  if (Publish(qp)) return;
  qp.Fail("its completion queue overflowed", QpEvent::kFatal);
  context_.logger.Log(LogLevel::kError, qp.error());
  Publish(qp);
}

void Engine::SetTimer(EnginePeer& peer) {
  try {
    if (peer.health.version() != peer.reported_version) ReportChanges(peer);
  } catch (const std::bad_alloc&) {
    // The events are lost.
  }
  if (peer.prober_qp == nullptr) return;
  peer_timers_.FireBy(peer, peer.prober.NextRound(peer.delays.Timeout()));
}

// Returns false if a completion queue has overflowed.
bool Engine::Publish(EngineQp& qp) {
  qp.TakeSendCompletions(completions_);
  const bool sends_taken = Flush(*qp.outputs.send_cq, completions_);
  const bool receives_taken =
      Flush(*qp.outputs.receive_cq, qp.receive_completions());
  if (std::optional<QpEvent>& event = qp.event()) {
    if (qp.outputs.on_event) qp.outputs.on_event(*event);
    event.reset();
  }
  return sends_taken && receives_taken;
}

}  // namespace mrc
