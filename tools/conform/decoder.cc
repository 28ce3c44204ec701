#include "decoder.h"

#include <algorithm>

#include "wire/crc32.h"
#include "wire/icrc.h"

namespace mrc::conform {
namespace {

using wire::Load16;
using wire::Opcode;
using Frame = std::span<const uint8_t>;

constexpr uint16_t kEtherTypeServiceVlan = 0x88A8;
constexpr size_t kMaxIpOffset = 4096;

// Where the first IP header starts, if the frame has one.
std::optional<size_t> SkipLinkLayer(Frame frame, LinkLayer layer) {
  if (layer == LinkLayer::kRawIp) return 0;
  size_t at = layer == LinkLayer::kEthernet ? wire::kEthernetSize
              : layer == LinkLayer::kCooked ? 16
                                            : 20;
  size_t type_at = layer == LinkLayer::kCooked2 ? 0 : at - 2;
  while (at <= std::min(frame.size(), kMaxIpOffset)) {
    const uint16_t type = Load16(&frame[type_at]);
    if (type == wire::kEtherTypeIpv4 || type == wire::kEtherTypeIpv6) return at;
    if (type != wire::kEtherTypeVlan && type != kEtherTypeServiceVlan) break;
    type_at = at + 2;
    at += 4;
  }
  return std::nullopt;
}

// Reads any outer header and SRH, and returns where the inner header starts.
std::optional<size_t> SkipTunnel(Frame frame, size_t at, Decoded& packet) {
  if (frame.size() < at + wire::kIpv6Size) return std::nullopt;
  uint8_t next = frame[at + 6];
  if (frame[at] >> 4 != 6 || next == wire::kProtocolUdp) return at;
  packet.tunnel = wire::Tunnel::kSrv6;
  packet.outer_destination = IpAddress::FromV6(&frame[at + 24]);
  at += wire::kIpv6Size;
  if (next == wire::kProtocolRouting && frame.size() >= at + 8) {
    const size_t size = 8 + size_t{frame[at + 1]} * 8;
    if (frame[at + 2] != wire::kRoutingTypeSrh || frame.size() < at + size) {
      return std::nullopt;
    }
    packet.tunnel = wire::Tunnel::kSrv6WithSrh;
    packet.srh = frame.subspan(at, size);
    next = frame[at];
    at += size;
  }
  if (next != wire::kProtocolIpv4 && next != wire::kProtocolIpv6) {
    return std::nullopt;
  }
  return at;
}

// How many bytes the IP header at `ip` says that its packet has.
size_t IpSize(const uint8_t* ip) {
  return wire::IsIpv4(ip) ? Load16(ip + 2) : wire::kIpv6Size + Load16(ip + 4);
}

// Reads the inner IP header, UDP and the BTH.
bool ReadEnvelope(Frame frame, size_t at, Decoded& packet) {
  if (frame.size() < at + wire::kIpv6Size) return false;
  const uint8_t* ip = &frame[at];
  size_t udp = at + wire::kIpv6Size;
  if (wire::IsIpv4(ip)) {
    udp = at + size_t{ip[0] & 15U} * 4;
    const bool fragment = (Load16(ip + 6) & 0x3FFF) != 0;
    if (ip[9] != wire::kProtocolUdp || fragment || udp < at + wire::kIpv4Size) {
      return false;
    }
    packet.source = IpAddress::FromV4(ip + 12);
    packet.destination = IpAddress::FromV4(ip + 16);
    if (udp != at + wire::kIpv4Size) {
      packet.flaw = "an IPv4 header with options";
    } else if (wire::Ipv4Sum(ip) != 0xFFFF) {
      packet.flaw = "a wrong IPv4 checksum";
    }
  } else {
    if (ip[0] >> 4 != 6 || ip[6] != wire::kProtocolUdp) return false;
    packet.source = IpAddress::FromV6(ip + 8);
    packet.destination = IpAddress::FromV6(ip + 24);
    packet.flow_label = Load16(ip + 2);
  }
  const size_t bth = udp + wire::kUdpSize;
  if (frame.size() < bth + wire::Bth::kSize) return false;
  packet.ip_offset = static_cast<uint16_t>(at);
  packet.bth_offset = static_cast<uint16_t>(bth);
  packet.udp_port = Load16(&frame[udp]);
  packet.dest_port = Load16(&frame[udp + 2]);
  packet.udp_length = Load16(&frame[udp + 4]);
  packet.udp_checksum = Load16(&frame[udp + 6]);
  packet.bth = wire::Bth::Read(&frame[bth]);
  if ((frame[bth + 1] & 15) != 0) packet.flaw = "a BTH.tver other than 0";
  return wire::IsMrc(packet.bth.opcode);
}

// `body` is what was captured after the BTH, where there were `size` bytes
// before the ICRC.
template <typename Header>
void ReadControl(Frame body, size_t size, Decoded& packet, Header& header) {
  const bool with_tseth = packet.is_control_request() &&
                          packet.bth.has_timestamp &&
                          size == Header::kSize + wire::Timestamp::kSize;
  if (size != Header::kSize && !with_tseth) {
    packet.flaw = "the wrong length for its opcode";
  }
  packet.has_headers = std::min(size, body.size()) >= Header::kSize;
  if (packet.has_headers) header = Header::Read(body.data());
}

void ReadWrite(Frame body, size_t size, Decoded& packet) {
  const size_t headers = wire::WriteHeaders::Size(packet.bth);
  if (size < headers + packet.bth.pad) {
    packet.flaw = "too few bytes for its headers";
    return;
  }
  if (size % 4 != 0) packet.flaw = "a length that is not a multiple of 4";
  packet.has_headers = body.size() >= headers;
  if (!packet.has_headers) return;
  packet.write = wire::WriteHeaders::Read(packet.bth, body.data());
  packet.payload_size = static_cast<uint32_t>(size - headers - packet.bth.pad);
  if (body.size() >= size) packet.payload = body.data() + headers;
}

void ReadBody(Frame body, size_t size, Decoded& packet) {
  if (wire::IsWrite(packet.bth.opcode)) return ReadWrite(body, size, packet);
  switch (packet.bth.opcode) {
    case Opcode::kAck:
      return ReadControl(body, size, packet, packet.aeth);
    case Opcode::kSack:
      ReadControl(body, size, packet, packet.sack);
      break;
    case Opcode::kNack:
      ReadControl(body, size, packet, packet.nack);
      break;
    case Opcode::kProbe:
      return ReadControl(body, size, packet, packet.probe);
    case Opcode::kEndpointRequest:
      return ReadControl(body, size, packet, packet.endpoint_request);
    case Opcode::kEndpointResponse:
      return ReadControl(body, size, packet, packet.endpoint_response);
    default:
      packet.flaw = "an opcode that MRC does not assign";
      return;
  }
  if (packet.has_headers) packet.cc_type = body[16] >> 4;
}

// `end` is where the IP headers and the frame's size say that the packet ends.
void ReadTransport(Frame frame, size_t end, Decoded& packet) {
  const size_t udp = packet.bth_offset - wire::kUdpSize;
  const size_t body = packet.bth_offset + wire::Bth::kSize;
  const Opcode opcode = packet.bth.opcode;
  if (end < udp + packet.udp_length &&
      (wire::IsWrite(opcode) || opcode == Opcode::kProbe)) {
    packet.trim = wire::Trim::kInFabric;
    return;
  }
  if (end < body + wire::kIcrcSize) {
    packet.flaw = "too few bytes for an ICRC";
    return;
  }
  const size_t icrc = end - wire::kIcrcSize;
  ReadBody(frame.subspan(body), icrc - body, packet);
  // Which NACKs carry the refused packet's length is an open point.
  if (end != udp + packet.udp_length && opcode != Opcode::kNack) {
    packet.flaw = "a UDP length that disagrees with the IP length";
  }
  if (frame.size() >= end) {
    packet.icrc = {
        le32toh(wire::LoadRaw<uint32_t>(&frame[icrc])),
        wire::Icrc(&frame[packet.ip_offset], icrc - packet.ip_offset)};
  }
}

}  // namespace

std::optional<bool> Decoded::Shows(Psn psn) const {
  if (psn <= sack.cack_psn) return true;
  const int32_t bit = psn - (sack.cack_psn + sack.bitmap_offset);
  if (bit < 0 || bit >= wire::Sack::kBitmapBits) return std::nullopt;
  return ((sack.bitmap >> bit) & 1) != 0;
}

uint64_t Decoded::EvKey() const {
  uint32_t path = wire::Crc32(plane.index(), outer_destination.bytes.data(),
                              outer_destination.bytes.size());
  if (!srh.empty()) path = wire::Crc32(path, srh.data(), srh.size());
  return uint64_t{path} << 32 | wire::PackEntropy(udp_port, flow_label, false);
}

std::optional<Decoded> Decode(Frame frame, size_t wire_size, LinkLayer layer) {
  Decoded packet;
  const std::optional<size_t> first = SkipLinkLayer(frame, layer);
  if (!first) return std::nullopt;
  const std::optional<size_t> inner = SkipTunnel(frame, *first, packet);
  if (!inner || !ReadEnvelope(frame, *inner, packet)) return std::nullopt;

  const wire::TrafficClass outer = wire::ReadTrafficClass(&frame[*first]);
  packet.dscp = outer.dscp();
  packet.congested =
      outer.ecn() == wire::Ecn::kCongested ||
      wire::ReadTrafficClass(&frame[*inner]).ecn() == wire::Ecn::kCongested;
  ReadTransport(frame,
                std::min({wire_size, *first + IpSize(&frame[*first]),
                          *inner + IpSize(&frame[*inner])}),
                packet);
  return packet;
}

}  // namespace mrc::conform
