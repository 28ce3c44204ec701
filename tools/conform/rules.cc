#include "rules.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace mrc::conform {
namespace {

using wire::Opcode;

constexpr size_t kExamples = 3;
constexpr uint32_t kLeastMtu = 256;

// The PMTU is not on the wire, so any will do.
void CheckPayloadSize(const Decoded& packet, Findings& findings) {
  const uint32_t size = packet.payload_size;
  const uint32_t message = packet.write.message_size;
  const auto expect = [&](bool holds, const char* expected) {
    findings.ExpectThat(Rule::kPayloadSize, holds && size <= wire::kMaxMtu,
                        "payload length", expected, size);
  };
  const Opcode opcode = packet.bth.opcode;
  if (!wire::EndsMessage(opcode)) {
    expect(std::has_single_bit(size) && size >= kLeastMtu && size < message,
           "a PMTU that is less than RETH.dmalen");
  } else if (opcode == Opcode::kWriteLast || opcode == Opcode::kWriteLastImm) {
    const uint32_t mtu = std::bit_ceil(std::max(size, kLeastMtu));
    expect(size != 0 && size < message && (message - size) % mtu == 0,
           "what whole PMTUs leave of RETH.dmalen");
  } else {
    expect(size == message, "RETH.dmalen, and one PMTU at most");
  }
}

void CheckEcho(const Decoded& packet, uint32_t entropy, Findings& findings) {
  if (!packet.source.is_v4()) return;
  findings.ExpectThat(Rule::kAbsentEntropy,
                      entropy >> 16 == 0 || (entropy & 0xFFFF) == 0, "entropy",
                      "0 in one half, as IPv4 has no flow label", entropy);
}

void CheckSack(const Decoded& packet, Findings& findings) {
  const wire::Sack& sack = packet.sack;
  CheckEcho(packet, sack.entropy, findings);
  if (!sack.answers_probe) {
    findings.Expect(Rule::kReplyFields, "BTH.psn", sack.cack_psn,
                    packet.bth.psn);
  }
  if (const std::optional<bool> next = packet.Shows(sack.cack_psn + 1)) {
    findings.Expect(Rule::kCumulativeAck, "the bit after SETH.cack_psn", 0,
                    *next);
  }
  const int behind = std::max(0, 1 - sack.bitmap_offset);
  if (packet.cc_type == 0 && behind < wire::Sack::kBitmapBits) {
    findings.ExpectThat(Rule::kOutOfOrderCount,
                        sack.ooo_count >= std::popcount(sack.bitmap >> behind),
                        "CC_STATE.ooo_count",
                        "at least the bitmap's ones after cack_psn",
                        sack.ooo_count);
  }
}

void CheckNack(const Decoded& packet, Findings& findings) {
  CheckEcho(packet, packet.nack.entropy, findings);
  findings.Expect(Rule::kReplyFields, "BTH.psn", packet.nack.psn,
                  packet.bth.psn);
  findings.Expect(Rule::kReplyFields, "NETH.cc_type", 2, packet.cc_type);
  findings.ExpectThat(Rule::kNackReason, IsAssigned(packet.nack.reason),
                      "NETH.nack_reason", "an assigned reason",
                      packet.nack.reason);
}

void CheckAck(const Decoded& packet, Findings& findings) {
  using wire::Syndrome;
  const Syndrome syndrome = packet.aeth.syndrome;
  if (packet.aeth.is_ack()) {
    findings.Expect(Rule::kCredit, "AETH.credit", Syndrome::kAck, syndrome);
  } else {
    findings.ExpectThat(Rule::kReplyFields,
                        syndrome >= Syndrome::kInvalidRequest &&
                            syndrome <= Syndrome::kRemoteOperation,
                        "AETH.syndrome", "a NAK from 0x61 to 0x63", syndrome);
  }
}

}  // namespace

bool Findings::AnyBroken() const {
  return std::any_of(tallies_.begin(), tallies_.end(),
                     [](const Tally& tally) { return tally.broken != 0; });
}

bool Findings::Count(Rule rule, bool holds) {
  Tally& tally = tallies_[static_cast<size_t>(rule)];
  ++tally.checked;
  return !holds && ++tally.broken <= kExamples;
}

void Findings::Keep(Rule rule, const char* field, std::string expected,
                    std::string actual) {
  tallies_[static_cast<size_t>(rule)].examples.push_back(
      {field, std::move(expected), std::move(actual), frame_});
}

bool IsAssigned(wire::NackReason reason) {
  using enum wire::NackReason;
  return wire::IsTrim(reason) || reason == kNoBitmap ||
         reason == kNoPacketBuffer || reason == kNoResource ||
         reason == kPsnOutOfWindow || reason == kUnexpectedEvent;
}

bool CheckPacket(const Decoded& packet, Findings& findings) {
  if (packet.icrc) {
    findings.Expect(Rule::kIcrc, "ICRC", packet.icrc->computed,
                    packet.icrc->carried);
    if (packet.icrc->computed != packet.icrc->carried) return false;
  }
  findings.ExpectNone(Rule::kLayout, "the layout of its opcode", packet.flaw);
  findings.Expect(Rule::kUdpChecksum, "UDP checksum", 0, packet.udp_checksum);
  if (packet.flaw != nullptr) return false;

  if (packet.is_data()) CheckPayloadSize(packet, findings);
  if (!wire::IsWrite(packet.bth.opcode) && !packet.is_trimmed()) {
    findings.Expect(Rule::kLayout, "BTH.pad", 0, packet.bth.pad);
    if (!packet.is_control_request()) {
      findings.Expect(Rule::kLayout, "BTH.ts", 0, packet.bth.has_timestamp);
    }
  }
  if (packet.Is(Opcode::kSack)) CheckSack(packet, findings);
  if (packet.Is(Opcode::kNack)) CheckNack(packet, findings);
  if (packet.Is(Opcode::kAck)) CheckAck(packet, findings);
  const bool request = packet.bth.opcode == Opcode::kEndpointRequest;
  if (request || packet.bth.opcode == Opcode::kEndpointResponse) {
    findings.Expect(request ? Rule::kRequestToQp2 : Rule::kResponseToQp2,
                    "BTH.dqp", kEndpointQpn, packet.bth.dest_qpn);
  }
  return true;
}

}  // namespace mrc::conform
