// The requester: turning requests into packets.

#include <algorithm>

#include "transport/requester.h"

namespace mrc {
namespace {

// Whether request `a` was posted before request `b`.
bool IsBefore(uint32_t a, uint32_t b) {
  return static_cast<int32_t>(a - b) < 0;
}

wire::WriteHeaders HeadersOf(const SendQueue::Request& request, uint32_t number,
                             uint32_t offset,
                             const TransportSettings& settings) {
  return {.rqmsn = static_cast<uint16_t>(request.with_immediate
                                             ? settings.first_rqmsn +
                                                   request.immediates_before
                                             : 0),
          .msn = static_cast<uint16_t>(settings.first_msn + number),
          .address = request.remote_address + offset,
          .rkey = request.rkey,
          .message_size = request.size,
          .immediate = request.immediate};
}

// A link that cannot read a payload only spoils its packet. This copy, for the
// resend, is where the requester learns of it.
[[gnu::noinline]] std::optional<SendQueue::Payload> CopyOf(
    const SendQueue::Payload& payload, uint32_t size,
    TransportContext& context) {
  uint8_t* const copy = context.frames.ScratchForNext();
  if (!context.guard.Copy(copy, payload.data, size)) return std::nullopt;
  return SendQueue::Payload{copy, false};
}

}  // namespace

Requester::Requester(const Connection& connection, const SendConfig& config,
                     SendQueue& queue, Handshake& handshake)
    : connection_(connection),
      config_(config),
      queue_(queue),
      handshake_(handshake),
      window_(connection.context.record_pool),
      bytes_(*connection.peer.congestion),
      retry_(config.retry, connection.context.settings.strict),
      losses_(connection, window_, bytes_, retry_.budget() / 8),
      burst_length_(connection.context.BurstOf(connection.config.mtu)),
      window_limit_(config.mpr * wire::kMprUnit),
      introduced_(handshake.MaySend(config.first_psn)) {}

bool Requester::MayResend() {
  if (window_.lost() == 0) return false;
  const PacketIndex index = window_.OldestLost();
  return index - window_.first() < window_limit_ &&
         (paused_until_ == kNever || !window_[index].refused) &&
         (!unreadable_ || IsBefore(window_[index].request, *unreadable_));
}

bool Requester::MaySendNew() const {
  if (next_request_ == queue_.end() || unreadable_ || bytes_.parked() ||
      paused_until_ != kNever ||
      window_.end() - window_.first() >= window_limit_) {
    return false;
  }
  // Where one QP has gone silent others may have too. Each risks one packet
  // until it is answered, or they would fill the shared window in turn.
  if (answered_at_ < connection_.peer.last_parked && AwaitsReply())
    return false;
  // With a limit of 0 one is sent anyway, to be refused: waiting would not end.
  return next_offset_ != 0 || !queue_[next_request_].with_immediate ||
         immediates_in_flight_ < std::max(config_.max_immediates, 1);
}

bool Requester::HasPacket() {
  return !failure_ && introduced_ &&
         (MaySendNew() || chase_ack_ || MayResend());
}

bool Requester::HasPacketToSend() { return !awaits_payload_ && HasPacket(); }

// Whether Emit can now be called for the packet that Send would choose.
bool Requester::StageNext() {
  if (read_ahead_ == nullptr) {
    read_ahead_ = std::make_unique<ReadAhead>(connection_, queue_);
  }
  uint32_t number = next_request_;
  PacketIndex index = 0;
  if (chase_ack_) {
    if (!AwaitsOnlyAck()) return true;
    number = queue_.first_open();
    index = queue_[number].end_packet - 1;
  } else if (MayResend()) {
    index = window_.OldestLost();
    number = window_[index].request;
  } else {
    return read_ahead_->Stage({number, next_offset_}, false);
  }
  const auto packets =
      static_cast<uint32_t>(index - queue_[number].first_packet);
  return read_ahead_->Stage({number, packets * connection_.config.mtu}, true);
}

int Requester::Send(int limit, bool yields) {
  TransportContext& context = connection_.context;
  Peer& peer = connection_.peer;
  if (!AwaitsReply()) {
    // Time spent waiting for our turn was not the responder's silence.
    advanced_at_ = silent_since_ = last_reply_ = context.now;
    silences_ = 0;
  }
  int sent = 0;
  Burst burst;
  while (sent < limit && peer.congestion->IsOpen() && HasPacketToSend()) {
    if (context.reader != nullptr && !StageNext()) {
      awaits_payload_ = true;
      if (sent != 0) context.frames.last().RequestAck();
      break;
    }
    if (!ChoosePath(burst)) break;
    if (chase_ack_) {
      sent += ChaseAck(burst.path) ? 1 : 0;
    } else if (MayResend()) {
      sent += Resend(burst.path) ? 1 : 0;
    } else {
      sent += SendNew(burst, limit - sent, yields);
    }
  }
  if (sent != 0) peer.last_sent = context.now;
  return sent;
}

// For one more packet. False if no port can take it.
bool Requester::ChoosePath(Burst& burst) {
  const TransportContext& context = connection_.context;
  if (burst.left == 0 || !context.ports_with_room.contains(burst.path.plane)) {
    Peer& peer = connection_.peer;
    const PlaneSet planes =
        peer.DataPlanes(context.ports_with_room, context.now);
    if (planes.empty()) return false;
    burst = {peer.DataPath(planes, context.now), burst_length_};
  }
  --burst.left;
  return true;
}

// Numbers the packets of the next request. False if it cannot be read.
bool Requester::StartRequest() {
  SendQueue::Request& request = queue_[next_request_];
  const uint32_t mtu = connection_.config.mtu;
  const bool one_read = request.size <= mtu;
  if (!one_read &&
      !queue_.IsReadable(next_request_, connection_.context.regions)) {
    OnUnreadable(next_request_);
    return false;
  }
  request.first_packet = window_.end();
  request.end_packet =
      window_.end() + (one_read ? 1 : (request.size - 1) / mtu + 1);
  return true;
}

// Of the first transmission of a packet of the next request.
void Requester::Record(PathId path, uint32_t size) {
  // Field by field: a whole record would be built on the stack, and read back.
  PacketRecord& record = window_.Append();
  record.sent = connection_.context.now;
  record.path = path;
  record.request = next_request_;
  record.nominal_size = static_cast<uint16_t>(size);
  record.transmissions = 1;
  record.timeouts = 0;
  record.refused = false;
}

// Sends packets from the middle of the next request, each of nominal `size`,
// and returns how many. They differ only in their path, PSN and place, so the
// rest of what Emit does is done once. Sends none if the payload must be
// gathered.
[[gnu::noinline, gnu::flatten]] int Requester::SendMiddle(Burst& chosen,
                                                          int most,
                                                          uint32_t size) {
  TransportContext& context = connection_.context;
  Peer& peer = connection_.peer;
  SendQueue::Request& request = queue_[next_request_];
  const uint32_t mtu = connection_.config.mtu;
  if (request.sge_count != 1) return 0;
  const auto payload =
      queue_.Read(next_request_, next_offset_, most * mtu, context);
  if (!payload) return 0;

  const auto traffic_class =
      wire::TrafficClass::Of(connection_.DataDscp(false), wire::Ecn::kCapable);
  wire::Bth bth{.opcode = wire::Opcode::kWriteMiddle,
                .pkey = connection_.peer_pkey,
                .dest_qpn = connection_.config.peer_qpn,
                .psn = config_.first_psn + window_.end()};
  wire::WriteHeaders headers =
      HeadersOf(request, next_request_, next_offset_, context.settings);
  const uint8_t* data = payload->data;
  Burst burst = chosen;
  int sent = 0;
  for (; sent < most && ChoosePath(burst); ++sent) {
    Record(burst.path, size);
    context.TakeRoom(burst.path.plane);
    peer.health.OnSent(burst.path, mtu);
    wire::TxFrame& frame = peer.framer.Begin(
        burst.path, traffic_class, bth, wire::WriteHeaders::Size(bth), mtu);
    headers.Write(bth, Framer::AfterBth(frame));
    frame.payload = data;
    frame.guard = &context.guard;
    if (payload->zero_copy) {
      frame.kind = wire::PayloadKind::kExternal;
      request.last_external = ++context.externals_sent;
    }
    ++bth.psn;
    headers.address += mtu;
    data += mtu;
  }
  chosen = burst;
  next_offset_ += sent * mtu;
  connection_.counters[QpCounter::kPacketsSent] += sent;
  connection_.counters[QpCounter::kBytesSent] += uint64_t{mtu} * sent;
  return sent;
}

// Sends first transmissions, the first of them on the path already chosen, and
// returns how many.
[[gnu::flatten]] int Requester::SendNew(Burst& chosen, int limit, bool yields) {
  TransportContext& context = connection_.context;
  const CongestionControl& congestion = *connection_.peer.congestion;
  const int64_t open = congestion.window() - congestion.in_flight();
  const bool was_idle = !AwaitsReply();
  // Each packet from a GPU must be staged first.
  const int most = context.reader != nullptr ? 1 : limit;
  Burst burst = chosen;
  int64_t bytes = 0;
  int sent = 0;
  while (next_offset_ != 0 || StartRequest()) {
    const uint32_t number = next_request_;
    const PacketIndex index = window_.end();
    const uint32_t size = Emit(number, index, burst.path, false);
    if (size == 0) break;
    Record(burst.path, size);
    bytes += size;
    ++sent;

    const SendQueue::Request& request = queue_[number];
    if (next_offset_ == 0 && request.with_immediate) ++immediates_in_flight_;
    const bool last = index + 1 == request.end_packet;
    next_offset_ = last ? 0 : next_offset_ + connection_.config.mtu;
    if (last) ++next_request_;

    // AR goes on the packet before any pause (7.5.2), and where a completion or
    // a free WriteIMM slot is awaited.
    const bool pauses = bytes >= open || !MaySendNew();
    if (pauses || (yields && sent == limit) ||
        (last && (request.signaled || request.with_immediate))) {
      context.frames.last().RequestAck();
    }
    if (pauses || sent == most) break;
    if (!last) {
      // Each bound leaves out the packet that would ask for an ACK.
      const auto middle = static_cast<int>(std::min<int64_t>(
                              {most - sent, request.end_packet - window_.end(),
                               window_.first() + window_limit_ - window_.end(),
                               (open - bytes) / size})) -
                          1;
      const int more = middle > 0 ? SendMiddle(burst, middle, size) : 0;
      sent += more;
      bytes += int64_t{more} * size;
    }
    if (!ChoosePath(burst)) break;
  }
  chosen = burst;
  if (was_idle && sent != 0) retry_.OnProgress(context.now);
  bytes_.OnFirstSent(bytes);
  return sent;
}

bool Requester::Resend(PathId path) {
  const PacketIndex index = window_.OldestLost();
  PacketRecord& record = window_[index];
  if (path == record.path) {
    // 7.4.4: not on the EV that has just failed, if there is another.
    if (Burst other; ChoosePath(other)) path = other.path;
  }
  if (Emit(record.request, index, path, true) == 0) return false;
  record.sent = connection_.context.now;
  record.path = path;
  record.refused = false;
  if (record.transmissions != UINT8_MAX) ++record.transmissions;
  window_.MarkResent(index);
  bytes_.OnResent(record.nominal_size);
  losses_.OnResent(record);
  return true;
}

// The responder does not count a duplicate, so neither does the window.
bool Requester::ChaseAck(PathId path) {
  chase_ack_ = false;
  const uint32_t number = queue_.first_open();
  return AwaitsOnlyAck() &&
         Emit(number, queue_[number].end_packet - 1, path, true) != 0;
}

// Returns the packet's nominal size, or 0 if its payload could not be read.
uint32_t Requester::Emit(uint32_t number, PacketIndex index, PathId path,
                         bool retransmit) {
  TransportContext& context = connection_.context;
  SendQueue::Request& request = queue_[number];
  const uint32_t mtu = connection_.config.mtu;
  const auto offset = static_cast<uint32_t>(index - request.first_packet) * mtu;
  const uint32_t size = std::min(mtu, request.size - offset);
  auto payload = read_ahead_ == nullptr
                     ? queue_.Read(number, offset, size, context)
                     : read_ahead_->Read({number, offset}, size);
  if (retransmit && payload && payload->in_region)
    payload = CopyOf(*payload, size, context);
  if (!payload) {
    OnUnreadable(number);
    return 0;
  }

  const bool last = index + 1 == request.end_packet;
  const wire::Bth bth{
      .opcode = wire::WriteOpcode(offset == 0, last, request.with_immediate),
      .solicited = last && request.with_immediate && request.solicited,
      .pad = static_cast<uint8_t>(-size & 3),
      .pkey = connection_.peer_pkey,
      .dest_qpn = connection_.config.peer_qpn,
      .ack_request = retransmit,
      .retransmit = retransmit,
      .psn = config_.first_psn + index};
  wire::TxFrame& frame = connection_.peer.framer.Begin(
      path,
      wire::TrafficClass::Of(connection_.DataDscp(retransmit),
                             wire::Ecn::kCapable),
      bth, wire::WriteHeaders::Size(bth), size);
  HeadersOf(request, number, offset, context.settings)
      .Write(bth, Framer::AfterBth(frame));
  frame.payload = payload->data;
  frame.guard = payload->in_region ? &context.guard : nullptr;
  // The first try may have failed because the buffer changed under its ICRC.
  if (payload->zero_copy && !retransmit) {
    frame.kind = payload->crc ? wire::PayloadKind::kDevice
                              : wire::PayloadKind::kExternal;
    frame.payload_crc = payload->crc.value_or(0);
    request.last_external = ++context.externals_sent;
  }

  context.TakeRoom(path.plane);
  connection_.peer.health.OnSent(path, size);
  QpCounters& counters = connection_.counters;
  ++counters[QpCounter::kPacketsSent];
  counters[QpCounter::kBytesSent] += size;
  counters[QpCounter::kRetransmits] += retransmit ? 1 : 0;
  return wire::NominalSize(frame.size() - frame.bth_offset + wire::kUdpSize);
}

[[gnu::noinline]] void Requester::OnUnreadable(uint32_t number) {
  if (!unreadable_ || IsBefore(number, *unreadable_)) unreadable_ = number;
  if (unreadable_ == queue_.first_open()) {
    failure_ = {WorkStatus::kLocalProtection,
                "a request's buffer is not within a registered region of the "
                "QP's protection domain, has been unmapped, or could not be "
                "read from its GPU"};
  }
}

}  // namespace mrc
