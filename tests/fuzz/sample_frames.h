// Frames to start from, and the repair of mutated ones.

#ifndef MRC_TESTS_FUZZ_SAMPLE_FRAMES_H_
#define MRC_TESTS_FUZZ_SAMPLE_FRAMES_H_

#include <algorithm>
#include <utility>
#include <vector>

#include "fabric/forwarding.h"
#include "fuzz/target.h"
#include "wire/icrc.h"
#include "wire/packet_builder.h"

namespace mrc::fuzz {

// A message of two packets, the first one's trimmed packet, and every kind of
// reply and control packet.
inline std::vector<Bytes> Conversation(const test::Envelope& forth) {
  using wire::Opcode;
  std::vector<Bytes> frames;
  const Bytes payload = test::RandomBytes(256, 1);
  wire::Packet packet = test::WriteOf(payload);
  const wire::Bth first = packet.bth;
  packet.bth.opcode = Opcode::kWriteFirst;
  packet.write.message_size = 256 + 5;
  wire::TxFrame trimmed = BuildFrame(forth, packet);
  frames.push_back(test::BytesOf(trimmed));
  fabric::TrimFrame(trimmed, wire::DscpMap{}.trimmed);
  frames.push_back(test::BytesOf(trimmed));

  packet.bth.opcode = Opcode::kWriteLastImm;
  packet.bth.psn = first.psn + 1;
  packet.bth.has_timestamp = true;
  packet.write.timestamp = {7};
  packet.write.address = 256;
  packet.payload_size = 5;
  frames.push_back(test::BytesOf(BuildFrame(forth, packet)));

  test::Envelope back = forth;
  std::swap(back.addresses.source, back.addresses.destination);
  const uint16_t id = first.dest_qpn.low16();
  packet = {};
  packet.sack = {.source_id = id, .dest_id = id, .cack_psn = first.psn};
  packet.nack = {wire::NackReason::kTrimmed, 0, id, id, first.psn};
  for (const Opcode opcode :
       {Opcode::kSack, Opcode::kNack, Opcode::kAck, Opcode::kProbe,
        Opcode::kEndpointRequest, Opcode::kEndpointResponse}) {
    packet.bth = first;
    packet.bth.opcode = opcode;
    frames.push_back(test::BytesOf(BuildFrame(back, packet)));
  }
  return frames;
}

// Where the inner IP header of an Ethernet frame would start.
inline size_t InnerIpOffset(const Bytes& frame) {
  const auto at = [&](size_t i) { return i < frame.size() ? frame[i] : 0; };
  size_t ip = wire::kEthernetSize + (at(12) == 0x81 ? 4 : 0);
  const uint8_t next = at(ip + 6);
  if (at(ip) >> 4 != 6 || next == wire::kProtocolUdp) return ip;
  ip += wire::kIpv6Size;
  return next == wire::kProtocolRouting ? ip + 8 + at(ip + 1) * size_t{8} : ip;
}

// Gives a frame the IPv4 checksum and the ICRC that fit it, which no mutation
// would find. With `fit_lengths`, first makes the packet end with the frame.
inline void Seal(Bytes& frame, bool fit_lengths) {
  const size_t offset = InnerIpOffset(frame);
  if (frame.size() < offset + wire::kIpv6Size) return;
  uint8_t* ip = &frame[offset];
  const bool ipv4 = wire::IsIpv4(ip);
  const size_t udp = ipv4 ? wire::kIpv4Size : wire::kIpv6Size;
  const size_t least =
      udp + wire::kUdpSize + wire::Bth::kSize + wire::kIcrcSize;
  const size_t room = frame.size() - offset;
  if (room < least) return;
  if (fit_lengths) {
    wire::Store16(ip + (ipv4 ? 2 : 4), ipv4 ? room : room - udp);
    wire::Store16(ip + udp + 4, room - udp);
  }
  if (ipv4) wire::UpdateIpv4Checksum(ip);
  const size_t size = ipv4 ? wire::Load16(ip + 2) : udp + wire::Load16(ip + 4);
  if (size < least || size > room) return;
  const size_t icrc = size - wire::kIcrcSize;
  wire::StoreRaw<uint32_t>(ip + icrc, htole32(wire::Icrc(ip, icrc)));
}

}  // namespace mrc::fuzz

#endif  // MRC_TESTS_FUZZ_SAMPLE_FRAMES_H_
