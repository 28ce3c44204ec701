#include "link/packet/sender_spotter.h"

#include <algorithm>

#include "base/make_room.h"
#include "path/ev_set.h"

namespace mrc::packet {
namespace {

constexpr Duration kLookInterval = 250us;
constexpr Duration kMemory = 100ms;

bool IsUnforwarded(const wire::RxFrame& frame) {
  const uint8_t* ip = frame.data + wire::kEthernetSize;
  return ip[wire::IsIpv4(ip) ? 8 : 7] == wire::kHopLimit;
}

}  // namespace

SenderSpotter::SenderSpotter(const TransportSettings& settings)
    : options_{settings.udp_port.value_or(wire::kMrcUdpPort),
               settings.udp_port.value_or(wire::kRoceUdpPort), settings.dscp} {}

void SenderSpotter::Look(std::span<const wire::RxFrame> frames, Instant now,
                         absl::FunctionRef<void(const Sighting&)> report) {
  next_look_ = now + kLookInterval;
  if (now >= forget_at_) {
    seen_.clear();
    forget_at_ = now + kMemory;
  }
  for (const wire::RxFrame& frame : frames) {
    MacAddress mac;
    std::copy_n(frame.data + mac.size(), mac.size(), mac.begin());
    if (!IsUnforwarded(frame) ||
        !MakeRoom(seen_).emplace(mac, frame.plane.index()).second) {
      continue;
    }
    wire::Packet packet;
    if (wire::Parse(frame, options_, packet) == wire::ParseResult::kOk &&
        packet.trim == wire::Trim::kNone) {
      report(
          {packet.source, mac, EvSet::PlaneIn(packet.udp_port), frame.plane});
    }
  }
}

}  // namespace mrc::packet
