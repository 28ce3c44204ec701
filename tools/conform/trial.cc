#include "trial.h"

#include "absl/strings/str_cat.h"

namespace mrc::conform {
namespace {

// Several times what any test needs.
constexpr size_t kMostPackets = 1 << 19;

}  // namespace

Packet& Trial::Record(Bytes frame) {
  Packet& packet = packets_.emplace_back();
  packet.frame = std::move(frame);
  static_cast<Decoded&>(packet) = Decode(packet.frame).value();
  packet.number = packets_.size();
  packet.time = Now();
  return packet;
}

void Trial::Send(const std::vector<Bytes>& frames) {
  for (const Bytes& frame : frames) Record(frame);
  bench_.cable.Send(frames);
}

void Trial::Receive(Instant until) {
  if (Now() > deadline_) {
    Inconclusive(absl::StrCat("the test ran past its limit of ",
                              kPatiences * bench_.patience / 1ms,
                              " ms; raise --timeout"));
  }
  if (packets_.size() > kMostPackets) {
    Inconclusive("the device does not stop sending");
  }
  for (Cable::Received& received : bench_.cable.Receive(until)) {
    const std::optional<Decoded> decoded = Decode(received.frame);
    if (!decoded || decoded->source != bench_.builder.destination) continue;
    Packet& packet = Record(std::move(received.frame));
    packet.plane = received.plane;
    packet.from_device = true;
    if (settings().bitmap_msb_first) {
      packet.sack.bitmap = wire::ReverseBitmap(packet.sack.bitmap);
    }
  }
}

void Trial::FailForOneEv(Mismatch mismatch) const {
  if (profile().evs > 1) Fail(std::move(mismatch));
  Inconclusive("the device uses one EV; give evs in the profile");
}

void Trial::ExpectRule(Rule rule) const {
  Findings findings;
  for (const Packet& packet : packets_) {
    findings.SetFrame(packet.number);
    if (packet.from_device) CheckPacket(packet, findings);
  }
  const Findings::Tally& tally = findings[rule];
  if (tally.broken != 0) Fail(tally.examples.front());
  if (tally.checked == 0) Inconclusive("no intact packet put it to the test");
}

}  // namespace mrc::conform
