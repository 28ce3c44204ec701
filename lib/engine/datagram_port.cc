#include "engine/datagram_port.h"

#include <algorithm>
#include <cstring>

namespace mrc {
namespace {

constexpr size_t kMaxSources = 16384;
// Every receive starts with room for a GRH.
constexpr uint32_t kGrhSize = 40;
// A request with this bit in its Q_Key uses its QP's.
constexpr uint32_t kOwnQkey = 1U << 31;

// The packet's IP header, which on IPv4 fills the second half.
std::array<uint8_t, kGrhSize> GrhOf(const wire::Packet& packet) {
  wire::TxFrame frame;
  wire::Encapsulation({packet.source, packet.destination})
      .Begin(frame, {}, {.flow_label = packet.flow_label}, {},
             wire::Bth::kSize + wire::DatagramHeaders::Size(packet.bth.opcode),
             packet.payload_size);
  std::array<uint8_t, kGrhSize> grh{};
  const size_t size = packet.source.is_v4() ? wire::kIpv4Size : wire::kIpv6Size;
  std::copy_n(frame.header + frame.ip_offset, size, grh.end() - size);
  return grh;
}

}  // namespace

DatagramPort::DatagramPort(const EngineOptions& options,
                           TransportContext& context, QpTable& table, Qp& qp,
                           const QueueConfig& queues,
                           const message::Setup& setup, uint64_t seed)
    : options_(options),
      context_(context),
      qp_(qp),
      queues_(queues),
      setup_(setup),
      sender_(options, context, table, qp, seed),
      receives_(std::in_place, queues, setup) {
  set_room(queues.send_depth);
  options.link->AdmitStrangers();
}

void DatagramPort::Reset() {
  sender_.Clear();
  receives_.emplace(queues_, setup_);
  sent_.clear();
  received_.clear();
}

void DatagramPort::Fail(const char* cause) {
  qp_.Fail(cause);
  context_.logger.Log(LogLevel::kError, qp_.error());
}

PostResult DatagramPort::PostSend(const message::Request& request) {
  const PostResult result = SendQueue::Check(request, queues_);
  if (result != PostResult::kOk) return result;
  const auto size = static_cast<uint32_t>(TotalLength(request.source));
  if (size > options_.info.max_mtu) return PostResult::kMessageTooLong;
  sent_.reserve(std::bit_ceil(sent_.size() + 1));
  WorkStatus status = WorkStatus::kSuccess;
  if (std::vector<uint8_t> payload(size); qp_.state() == QpState::kError) {
    status = WorkStatus::kFlushed;
  } else if (Gather(request, payload)) {
    context_.now = options_.clock->Now();
    const uint32_t qkey = std::get<message::Destination>(request.more).qkey;
    sender_.Send(request, qkey >= kOwnQkey ? attributes.qkey : qkey,
                 std::move(payload));
  } else {
    status = WorkStatus::kLocalProtection;
    Fail(
        "a datagram's buffer is not within a region of host memory that has "
        "the QP's protection domain, or has been unmapped");
  }
  if (request.signaled || status != WorkStatus::kSuccess) {
    sent_.push_back({.id = request.id,
                     .qpn = qp_.qpn(),
                     .byte_count = size,
                     .status = status,
                     .operation = request.operation});
  }
  return PostResult::kOk;
}

bool DatagramPort::Gather(const message::Request& request,
                          std::vector<uint8_t>& payload) {
  uint8_t* to = payload.data();
  for (const Sge& sge : request.source) {
    if (sge.length == 0) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr): verbs gives it as a number.
    const auto* from = reinterpret_cast<const uint8_t*>(sge.address);
    if (!request.inline_data) {
      const Region* region = context_.regions.Find(sge.key, queues_.domain,
                                                   sge.address, sge.length);
      if (region == nullptr || region->late) return false;
      from = region->At(sge.address);
    }
    if (!context_.guard.Copy(to, from, sge.length)) return false;
    to += sge.length;
  }
  return true;
}

bool DatagramPort::OnPacket(const wire::Packet& packet) {
  if (packet.trim != wire::Trim::kNone ||
      !context_.settings.IsPlainPkey(packet.bth.pkey))
    return false;
  if (wire::IsDatagram(packet.bth.opcode)) {
    if (IsNew(packet)) Deliver(packet);
  } else if (packet.bth.opcode == wire::Opcode::kSack) {
    sender_.OnAnswer(packet);
  } else if (packet.bth.opcode == wire::Opcode::kProbe &&
             wire::ProbeMark{packet.probe.vendor_info} ==
                 wire::ProbeMark::kWhichDatagrams) {
    if (!context_.settings.strict) Answer(packet);
  } else {
    return false;
  }
  return true;
}

std::optional<size_t> DatagramPort::Source::BitOf(Psn psn) {
  const int ahead = psn - newest;
  // One that is far behind is from a sender that has started again.
  if (ahead > 0 || ahead < -2 * DatagramSender::kWindow) {
    arrived <<= std::abs(ahead);
    resent <<= std::abs(ahead);
    newest = psn;
  }
  if (newest - psn >= DatagramSender::kWindow) return std::nullopt;
  return newest - psn;
}

// Null if there is no room for it.
DatagramPort::Source* DatagramPort::FindSource(const wire::Packet& packet,
                                               Qpn qpn) {
  const Instant now = context_.now;
  if (now >= next_sweep_) {
    next_sweep_ = now + DatagramSender::kPatience;
    std::erase_if(sources_, [&](const auto& one) {
      return now - one.second.heard > 4 * DatagramSender::kPatience;
    });
  }
  const DatagramSender::Key key(packet.source.bytes, packet.destination.bytes,
                                qpn.value());
  if (sources_.size() == kMaxSources && !sources_.contains(key)) return nullptr;
  Source& source =
      sources_.try_emplace(key, Source{packet.bth.psn, now}).first->second;
  source.heard = now;
  return &source;
}

// Another kind of sender may use a PSN again, so only a resend makes a
// duplicate.
bool DatagramPort::IsNew(const wire::Packet& packet) {
  Source* source = FindSource(packet, packet.datagram.source);
  const std::optional<size_t> bit =
      source != nullptr ? source->BitOf(packet.bth.psn) : std::nullopt;
  if (!bit) return !packet.bth.retransmit;
  if (packet.bth.retransmit ? source->arrived[*bit] : source->resent[*bit]) {
    ++qp_.counters()[QpCounter::kDuplicates];
    return false;
  }
  source->arrived[*bit] = true;
  source->resent[*bit] = packet.bth.retransmit;
  return true;
}

void DatagramPort::Answer(const wire::Packet& packet) {
  const Qpn asker = packet.probe.sender();
  Source* source = FindSource(packet, asker);
  if (source == nullptr) return;
  wire::Sack sack{
      .answers_probe = true,
      .ack_psn_offset = std::min<int16_t>(static_cast<int16_t>(packet.probe.id),
                                          wire::Sack::kBitmapBits),
      .cack_psn = packet.bth.psn};
  for (int i = 0; i < sack.ack_psn_offset; ++i) {
    const std::optional<size_t> bit = source->BitOf(packet.bth.psn + i);
    sack.bitmap |= uint64_t{!bit || source->arrived[*bit]} << i;
  }
  const Framer framer(context_, packet.destination, packet.source);
  framer.SendControl(framer.evs().Reverse(packet.plane, packet.udp_port),
                     {.opcode = wire::Opcode::kSack,
                      .dest_qpn = asker,
                      .psn = Psn(qp_.qpn().value())},
                     sack);
  ++qp_.counters()[QpCounter::kSacksSent];
}

void DatagramPort::Deliver(const wire::Packet& packet) {
  const bool ready =
      qp_.state() == QpState::kConnected || qp_.state() == QpState::kSending;
  const message::Receive* receive =
      ready && packet.datagram.qkey == attributes.qkey ? receives_->Next()
                                                       : nullptr;
  if (receive == nullptr) {
    ++qp_.counters()[QpCounter::kDatagramsDropped];
    return;
  }
  ++qp_.counters()[QpCounter::kPacketsReceived];
  qp_.counters()[QpCounter::kBytesReceived] += packet.payload_size;
  Completion completion{
      .qpn = qp_.qpn(),
      .byte_count = kGrhSize + packet.payload_size,
      .immediate = packet.datagram.immediate,
      .solicited = packet.bth.solicited,
      .operation = packet.bth.opcode == wire::Opcode::kDatagramImm
                       ? Operation::kSendWithImmediate
                       : Operation::kSend,
      .source = packet.datagram.source,
      .by_ipv4 = packet.source.is_v4()};
  if (completion.byte_count > TotalLength(receive->buffers)) {
    completion.status = WorkStatus::kLocalLength;
    Fail(
        "a datagram was longer than the receive posted for it, which also "
        "needs 40 bytes for a GRH");
  } else if (!Place(*receive, 0, GrhOf(packet)) ||
             !Place(*receive, kGrhSize,
                    {packet.payload, packet.payload_size})) {
    completion.status = WorkStatus::kLocalProtection;
    Fail(
        "a receive's buffer is not within a region of host memory that has its "
        "queue's protection domain and IBV_ACCESS_LOCAL_WRITE, or has been "
        "unmapped");
  }
  receives_->Complete(completion, received_);
}

bool DatagramPort::Place(const message::Receive& receive, uint32_t offset,
                         std::span<const uint8_t> bytes) {
  Inbox::Targets targets;
  if (!message::Scatter(receive.buffers, offset, bytes.size(), context_.regions,
                        receives_->domain(), targets))
    return false;
  for (const auto& [region, address, size] : targets) {
    if (region->late ||
        !context_.host_placer.PlaceNow(region->At(address), bytes.first(size)))
      return false;
    bytes = bytes.subspan(size);
  }
  return true;
}

void DatagramPort::Settle(std::vector<Completion>& sends,
                          std::vector<Completion>& receives) {
  if (context_.now >= sender_.deadline()) sender_.OnDeadline();
  if (qp_.state() == QpState::kError)
    receives_->Flush(qp_.qpn(), WorkStatus::kFlushed, received_);
  sends.insert(sends.end(), sent_.begin(), sent_.end());
  sent_.clear();
  receives.insert(receives.end(), received_.begin(), received_.end());
  received_.clear();
}

}  // namespace mrc
