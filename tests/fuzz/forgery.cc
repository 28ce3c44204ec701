#include "fuzz/forgery.h"

#include "fuzz/sample_frames.h"
#include "fuzz/watched_memory.h"

namespace mrc::fuzz {

wire::Packet ChooseReply(Choices& choices, const wire::Packet& request) {
  using wire::Opcode;
  wire::Packet reply;
  const Psn psn = request.bth.psn;
  const uint32_t entropy =
      wire::PackEntropy(request.udp_port, request.flow_label, false);
  reply.bth = {
      .opcode = choices.Among({Opcode::kSack, Opcode::kNack, Opcode::kAck}),
      .retransmit = request.bth.retransmit,
      .psn = psn};
  if (reply.bth.opcode == Opcode::kNack) {
    reply.nack = {wire::NackReason(choices.Below(32)), entropy, 0, 0, psn};
  } else if (reply.bth.opcode == Opcode::kAck) {
    reply.aeth = {wire::Syndrome(choices.Among({0x1F, 0x61, 0x62, 0x63, 0x20})),
                  Msn(request.write.msn) - choices.Below(3)};
  } else {
    const bool probed = request.bth.opcode == Opcode::kProbe;
    const int16_t behind = choices.Byte();
    reply.sack = {.mark = wire::PathMark(choices.Below(4)),
                  .answers_probe = probed,
                  .ack_psn_offset =
                      probed ? static_cast<int16_t>(request.probe.id) : behind,
                  .entropy = entropy,
                  .cack_psn = psn - behind,
                  .mpr = choices.Byte(),
                  .bitmap = choices.Any<uint64_t>(),
                  .restore_cwnd = choices.Flag(),
                  .penalty = choices.Byte(),
                  .received_bytes = ByteUnits(choices.Any<uint16_t>())};
  }
  return reply;
}

wire::Packet ChooseRequest(Choices& choices, Psn psn, uint32_t mtu) {
  using enum wire::Opcode;
  wire::Packet packet;
  packet.bth = {
      .opcode = choices.Among({kWriteOnly, kWriteOnlyImm, kWriteFirst,
                               kWriteMiddle, kWriteLast, kWriteLastImm, kProbe,
                               kEndpointRequest, kEndpointResponse}),
      .ack_request = choices.Flag(),
      .psn = psn + choices.Among({0, 1, 2, 3, 64, 127, 128, 4095, 4096, -1})};
  packet.endpoint_request = {wire::EndpointOp(choices.Below(3)),
                             choices.Byte()};
  if (!IsWrite(packet.bth.opcode)) return packet;

  if (choices.OneIn(4)) {
    packet.bth.has_timestamp = true;
    packet.write.timestamp = {choices.Byte(), choices.Flag()};
  }
  const uint32_t size = packet.payload_size =
      choices.Among({mtu, 1U, 0U, 67U, mtu - 1, mtu + 1, wire::kMaxMtu + 4});
  packet.write.message_size =
      packet.bth.opcode >= kWriteOnly ? size : 2 * mtu + size;
  packet.write.address =
      choices.Among({kIova, kIova + kTargetSize - size, -uint64_t{size}}) +
      choices.Any<int8_t>();
  return packet;
}

Bytes Forge(Choices& choices, test::Envelope envelope, wire::Packet packet) {
  static const Bytes kPoisoned(2 * wire::kMaxMtu, kPoison);
  const wire::DscpMap dscp;
  packet.payload = kPoisoned.data();
  wire::TxFrame frame = BuildFrame(envelope, packet);
  if (choices.OneIn(4)) fabric::MarkCongested(frame);
  if (choices.OneIn(8)) {
    fabric::TrimFrame(frame,
                      choices.Among({dscp.trimmed, dscp.trimmed_last_hop}));
  }
  Bytes bytes = test::BytesOf(frame);
  for (int left = choices.Below(4); left != 0; --left) {
    const int back = choices.Below(frame.header_size - frame.ip_offset);
    bytes[frame.header_size - 1 - back] += choices.Byte();
  }
  Seal(bytes, false);
  return bytes;
}

}  // namespace mrc::fuzz
