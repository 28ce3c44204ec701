#include "engine/scripted_peer.h"

#include <algorithm>

#include "fabric/forwarding.h"

namespace mrc::test {

ScriptedPeer::ScriptedPeer() {
  config_.hosts = 3;
  config_.settings.strict = strict();
  setup_.connect.mtu = kMtu;
  setup_.send.first_psn = kFirst;
}

void ScriptedPeer::Start() {
  end_.reset();
  buffer_.reset();
  sent_.clear();
  all_writes_.clear();
  sim_.emplace(config_);
  sim_->network().set_tap([this](const fabric::Route& route,
                                 wire::TxFrame& frame) {
    Sent sent;
    const Bytes bytes = BytesOf(frame);
    sent.dest_port =
        wire::Load16(&bytes[frame.bth_offset - wire::kUdpSize + 2]);
    EXPECT_EQ(ParseBytes(bytes, sent, {sent.dest_port}),
              wire::ParseResult::kOk);
    sent.data.assign(sent.payload, sent.payload + sent.payload_size);
    sent.payload = nullptr;
    sent.plane = route.plane;
    sent.traffic_class = wire::ReadTrafficClass(&bytes[wire::kEthernetSize]);
    sent.path = route.t1 * config_.settings.plan.planes + route.plane.index();
    sent.time = sim_->now();
    sent_.push_back(sent);
    if (IsWrite(sent.bth.opcode)) all_writes_.push_back(sent);
    return false;
  });
  buffer_.emplace(sim_->host(0), 1024 * kMtu);
  end_.emplace(*sim_, 0, setup_);
  end_->ConnectTo(sim_->host(1).address(), kPeerQpn, kFirst);
  Settle();
}

wire::TxFrame ScriptedPeer::Frame(const wire::Packet& packet, const Via& via) {
  return BuildFrame(
      {{.source = sim_->host(via.from_host).address(),
        .destination = sim_->host(via.to_host).address(),
        .udp_port = config_.settings.udp_port.value_or(wire::kMrcUdpPort)},
       via.ev,
       wire::TrafficClass::Of(via.dscp, via.ecn)},
      packet);
}

void ScriptedPeer::Queue(const Bytes& frame, PlaneId plane) {
  sim_->host(0).Accept({frame, static_cast<uint32_t>(frame.size()), plane});
}

void ScriptedPeer::Queue(const wire::Packet& packet, const Via& via) {
  Queue(BytesOf(Frame(packet, via)), via.ev.plane);
}

void ScriptedPeer::Feed(const wire::Packet& packet, const Via& via) {
  Queue(packet, via);
  Settle();
}

void ScriptedPeer::FeedTrimmed(const wire::Packet& packet, uint8_t dscp) {
  wire::TxFrame frame = Frame(packet);
  fabric::TrimFrame(frame, dscp);
  Queue(BytesOf(frame), frame.plane);
  Settle();
}

std::vector<Sent> ScriptedPeer::Take(Opcode opcode) {
  std::vector<Sent> taken;
  sent_.remove_if([&](const Sent& one) {
    const bool wanted =
        IsWrite(opcode) ? IsWrite(one.bth.opcode) : one.bth.opcode == opcode;
    if (wanted) taken.push_back(one);
    return wanted;
  });
  return taken;
}

// Ports do not keep order between them, so these are sorted by PSN.
std::vector<Sent> ScriptedPeer::TakeWrites() {
  std::vector<Sent> writes = Take(Opcode::kWriteOnly);
  std::stable_sort(
      writes.begin(), writes.end(),
      [](const Sent& a, const Sent& b) { return a.bth.psn < b.bth.psn; });
  return writes;
}

Sent ScriptedPeer::TakeOne(Opcode opcode) {
  const std::vector<Sent> taken = Take(opcode);
  EXPECT_EQ(taken.size(), 1U)
      << "of opcode " << std::hex << static_cast<int>(opcode);
  return taken.empty() ? Sent{} : taken.back();
}

size_t ScriptedPeer::TakeReplyCount() {
  return Take(Opcode::kSack).size() + Take(Opcode::kNack).size() +
         Take(Opcode::kAck).size();
}

std::vector<int> ScriptedPeer::Indexes(const std::vector<Sent>& packets) {
  std::vector<int> indexes;
  indexes.reserve(packets.size());
  for (const Sent& one : packets) indexes.push_back(one.bth.psn - kFirst);
  return indexes;
}

wire::Packet ScriptedPeer::PacketOf(Opcode opcode, Psn psn) {
  wire::Packet packet;
  packet.bth = {.opcode = opcode, .dest_qpn = end_->qp().qpn(), .psn = psn};
  return packet;
}

wire::Packet ResponderTest::Data(int index, Opcode opcode) {
  wire::Packet packet = PacketOf(opcode, kFirst + index);
  const uint32_t slot = static_cast<uint32_t>(index) % 1024;
  packet.payload = &payloads_[slot];
  packet.payload_size = kMtu;
  packet.write = {
      .msn = static_cast<uint16_t>(index + 1),
      .address = Buffer::address(slot * kMtu),
      .rkey = buffer_->key(),
      .message_size = opcode >= Opcode::kWriteOnly ? kMtu : 3 * kMtu,
      .immediate = 1000 + slot};
  return packet;
}

wire::Packet ResponderTest::Ar(int index, Opcode opcode) {
  wire::Packet packet = Data(index, opcode);
  packet.bth.ack_request = true;
  return packet;
}

bool ResponderTest::Placed(int index) {
  return std::equal(&payloads_[index], &payloads_[index + kMtu],
                    buffer_->data() + index * kMtu);
}

void RequesterTest::Write(int packets, std::optional<uint32_t> immediate) {
  end_->Write(buffer_->Slice(0, packets * setup_.connect.mtu), 0x5000, 0xABCD,
              immediate);
  Settle();
}

const Sent& RequesterTest::Latest(int index) {
  static const Sent kNone{};
  const auto found = std::find_if(
      all_writes_.rbegin(), all_writes_.rend(),
      [&](const Sent& one) { return one.bth.psn == kFirst + index; });
  EXPECT_TRUE(found != all_writes_.rend())
      << "packet " << index << " was never sent";
  return found != all_writes_.rend() ? *found : kNone;
}

wire::Packet RequesterTest::SackFor(const Sent& trigger) {
  int cack = -1;
  while (arrived_.contains(cack + 1)) ++cack;
  wire::Packet packet = PacketOf(Opcode::kSack, kFirst + cack);
  packet.bth.retransmit = trigger.bth.retransmit;
  wire::Sack& sack = packet.sack;
  sack = {
      .ack_psn_offset = static_cast<int16_t>(trigger.bth.psn - packet.bth.psn),
      .entropy = trigger.entropy(),
      .source_id = packet.bth.dest_qpn.low16(),
      .dest_id = kPeerQpn.low16(),
      .cack_psn = packet.bth.psn,
      .ooo_count = static_cast<uint16_t>(arrived_.size() - cack - 1)};
  uint32_t bytes = 0;
  for (const int index : arrived_) {
    bytes += Latest(index).nominal_size();
    if (index >= cack && index - cack < 64)
      sack.bitmap |= uint64_t{1} << (index - cack);
  }
  sack.received_bytes = ByteUnits((bytes + 255) / 256);
  return packet;
}

wire::Packet RequesterTest::SackOf(int first, int last) {
  for (int index = first; index <= last; ++index) arrived_.insert(index);
  return SackFor(Latest(last));
}

wire::Packet RequesterTest::AnswerTo(const Sent& probe) {
  wire::Packet packet = SackFor(probe);
  packet.bth.psn = Psn();
  packet.sack.answers_probe = true;
  packet.sack.ack_psn_offset = static_cast<int16_t>(probe.probe.id);
  return packet;
}

wire::Packet RequesterTest::NackOf(int index, wire::NackReason reason) {
  wire::Packet packet = PacketOf(Opcode::kNack, kFirst + index);
  packet.bth.retransmit = Latest(index).bth.retransmit;
  packet.nack = {reason, Latest(index).entropy(), packet.bth.dest_qpn.low16(),
                 kPeerQpn.low16(), packet.bth.psn};
  return packet;
}

wire::Packet RequesterTest::AckOf(int index, uint32_t msn,
                                  wire::Syndrome syndrome) {
  wire::Packet packet = PacketOf(Opcode::kAck, kFirst + index);
  packet.aeth = {syndrome, Msn(msn)};
  return packet;
}

PathReport RequesterTest::PathOf(const Sent& packet) {
  return end_->engine()
      .reporter()
      .Paths(sim_->host(1).address())
      .paths.at(packet.path);
}

}  // namespace mrc::test
