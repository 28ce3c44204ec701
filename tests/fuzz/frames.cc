// The frame parser. An input is a few choices, then a frame.

#include <zlib.h>

#include <algorithm>

#include "fuzz/choices.h"
#include "fuzz/sample_frames.h"

namespace mrc::fuzz {
namespace {

using wire::ParseResult;

// Offsets into a frame that the parser has taken.
struct Layout {
  explicit Layout(const Bytes& frame)
      : ip(InnerIpOffset(frame)),
        ipv4(wire::IsIpv4(&frame[ip])),
        udp(ip + (ipv4 ? wire::kIpv4Size : wire::kIpv6Size)),
        bth(udp + wire::kUdpSize),
        body(bth + wire::Bth::kSize),
        end(ipv4 ? ip + wire::Load16(&frame[ip + 2])
                 : udp + wire::Load16(&frame[ip + 4])) {}

  size_t ip;
  bool ipv4;
  size_t udp;
  size_t bth;
  size_t body;
  size_t end;
};

// Shares no code with the parser. A CRC over its own value gives a constant.
bool ZlibAcceptsIcrc(Bytes frame, const Layout& at) {
  if (at.ipv4) {
    for (const size_t i : {1, 8, 10, 11}) frame[at.ip + i] = 0xFF;
  } else {
    frame[at.ip] |= 0x0F;
    for (const size_t i : {1, 2, 3, 7}) frame[at.ip + i] = 0xFF;
  }
  frame[at.udp + 6] = frame[at.udp + 7] = frame[at.bth + 4] = 0xFF;
  std::fill_n(&frame[at.ip - 8], 8, 0xFF);
  return crc32(0, &frame[at.ip - 8], at.end - at.ip + 8) == 0x2144DF1C;
}

// The frame that we would send for the packet: always IPv6, with no tunnel.
Bytes Rebuilt(const wire::Packet& packet) {
  return test::BytesOf(
      BuildFrame(test::EnvelopeOf(false, wire::Tunnel::kNone), packet));
}

// What is written back differs only in lacking the reserved bits.
void CheckRoundTrip(const Bytes& frame, const Layout& at,
                    const wire::Packet& packet) {
  Bytes ours = Rebuilt(packet);
  wire::Packet again;
  MRC_REQUIRE(test::ParseBytes(ours, again) == ParseResult::kOk);
  MRC_REQUIRE(Rebuilt(again) == ours);

  const Layout our(ours);
  // We send our own cc_type, and no body for an opcode that is not assigned.
  if (packet.bth.opcode == wire::Opcode::kNack) ours[our.body + 16] = 0;
  // A TSETH that follows a probe or an endpoint request moves into its last
  // word.
  const bool moved = packet.bth.has_timestamp &&
                     (packet.bth.opcode == wire::Opcode::kProbe ||
                      packet.bth.opcode == wire::Opcode::kEndpointRequest) &&
                     our.end - our.bth != at.end - at.bth;
  const size_t tseth = moved ? wire::Timestamp::kSize : 0;
  MRC_REQUIRE(our.end - our.bth + tseth == at.end - at.bth ||
              our.end == our.body + wire::kIcrcSize);
  for (size_t i = 0; our.bth + i < our.end - wire::kIcrcSize - tseth; ++i) {
    MRC_REQUIRE((ours[our.bth + i] & ~frame[at.bth + i]) == 0);
  }
}

// The udp link gives the headers and the rest in separate buffers.
void CheckInTwoParts(const Bytes& frame, const Layout& at,
                     const wire::Packet& whole) {
  if (at.body > wire::kMaxHeaderSize || at.body == frame.size()) return;
  const Bytes headers(frame.data(), &frame[at.body]);
  const Bytes body(&frame[at.body], frame.data() + frame.size());
  wire::Packet packet;
  MRC_REQUIRE(wire::Parse({.data = headers.data(),
                           .size = static_cast<uint32_t>(frame.size()),
                           .headers_size = static_cast<uint8_t>(at.body),
                           .body = body.data()},
                          {}, packet) == ParseResult::kOk);
  MRC_REQUIRE(packet.trim == whole.trim && packet.source == whole.source);
  MRC_REQUIRE(packet.trim != wire::Trim::kNone ||
              Rebuilt(packet) == Rebuilt(whole));
}

void FuzzFrames(Input input) {
  Choices choices(input);
  const int repair = choices.Below(3);
  const auto bit = choices.Any<uint16_t>();
  // Of exactly its size, so that ASan sees a read past the end.
  Bytes frame(choices.rest().begin(), choices.rest().end());
  if (repair != 0) Seal(frame, repair == 2);

  wire::Packet packet;
  const ParseResult result = test::ParseBytes(frame, packet);
  const std::optional<Qpn> qpn = wire::PeekDestQpn(frame.data(), frame.size());
  if (result == ParseResult::kBadIcrc) {
    MRC_REQUIRE(!ZlibAcceptsIcrc(frame, Layout(frame)));
  }
  if (result != ParseResult::kOk) return;
  MRC_REQUIRE(qpn == packet.bth.dest_qpn);
  const Layout at(frame);
  CheckInTwoParts(frame, at, packet);
  if (packet.trim != wire::Trim::kNone) {
    MRC_REQUIRE(packet.payload == nullptr && packet.payload_size == 0);
    return;
  }

  MRC_REQUIRE(at.end <= frame.size() && ZlibAcceptsIcrc(frame, at));
  if (wire::IsWrite(packet.bth.opcode)) {
    MRC_REQUIRE(packet.payload ==
                &frame[at.body + wire::WriteHeaders::Size(packet.bth)]);
    MRC_REQUIRE(packet.payload + packet.payload_size + packet.bth.pad ==
                &frame[at.end - wire::kIcrcSize]);
  }
  CheckRoundTrip(frame, at, packet);

  frame[at.body + bit / 8 % (at.end - at.body)] ^= 1 << bit % 8;
  MRC_REQUIRE(test::ParseBytes(frame, packet) == ParseResult::kBadIcrc);
}

std::vector<Bytes> FramesSeeds() {
  std::vector<Bytes> seeds;
  for (const test::Envelope& envelope : test::EveryEnvelope()) {
    for (Bytes& frame : Conversation(envelope)) {
      const auto number = static_cast<uint8_t>(seeds.size());
      if (number % 5 == 0) frame.insert(frame.begin() + 12, {0x81, 0, 0, 1});
      frame.insert(frame.begin(), {static_cast<uint8_t>(1 + number % 2), 0, 0});
      seeds.push_back(frame);
    }
  }
  return seeds;
}

}  // namespace

const Target kFramesTarget = {"frames", FuzzFrames, FramesSeeds, 50000};

}  // namespace mrc::fuzz
