#include "link/dpdk/neighbour_responder.h"

#include <netinet/icmp6.h>

#include <algorithm>
#include <array>
#include <cstring>

namespace mrc::dpdk {
namespace {

using wire::kEthernetSize;
using wire::kIpv6Size;

constexpr size_t kShortestFrame = 60;

// Ethernet, IPv4, their sizes, and the operation.
constexpr std::array<uint8_t, 8> kArpRequest = {0, 1, 8, 0, 6, 4, 0, 1};
constexpr uint8_t kArpReply = 2;
// Each party is a MAC address and then an IP address.
constexpr size_t kArpSender = kEthernetSize + kArpRequest.size();
constexpr size_t kArpParty = 10;
constexpr size_t kArpTarget = kArpSender + kArpParty;
constexpr size_t kArpEnd = kArpTarget + kArpParty;

constexpr size_t kIcmp = kEthernetSize + kIpv6Size;
constexpr size_t kNdTarget = kIcmp + 8;
constexpr size_t kNdOptions = kNdTarget + 16;
constexpr size_t kMacOptionSize = 8;
// Which shows that no router has passed the message on.
constexpr uint8_t kNdHopLimit = 255;
constexpr uint8_t kSolicited = 0x40;
constexpr uint8_t kOverride = 0x20;

static_assert(kNdOptions + kMacOptionSize ==
              NeighbourResponder::kLongestAnswer);

void Address(uint8_t* frame, const MacAddress& to, const MacAddress& from) {
  std::ranges::copy(from, std::ranges::copy(to, frame).out);
}

MacAddress MacAt(const uint8_t* at) { return wire::LoadRaw<MacAddress>(at); }

// With the pseudo-header. 0xFFFF if the message is intact.
uint16_t IcmpSum(const uint8_t* frame, size_t end) {
  auto sum = static_cast<uint32_t>(IPPROTO_ICMPV6 + end - kIcmp);
  for (size_t at = kEthernetSize + 8; at < end; at += 2) {
    sum += wire::Load16(frame + at);
  }
  return wire::FoldSum(sum);
}

size_t AnswerArp(const NeighbourResponder& own, uint8_t* frame, size_t size) {
  const auto is_own = [&](size_t party) {
    return IpAddress::FromV4(frame + party + own.mac.size()) == own.address;
  };
  // An announcement names the address twice, and asks nothing.
  if (size < kArpEnd ||
      !std::ranges::equal(kArpRequest, std::span(frame + kEthernetSize, 8)) ||
      !is_own(kArpTarget) || is_own(kArpSender)) {
    return 0;
  }
  Address(frame, MacAt(frame + kArpSender), own.mac);
  frame[kArpSender - 1] = kArpReply;
  std::swap_ranges(frame + kArpSender, frame + kArpTarget, frame + kArpTarget);
  std::ranges::copy(own.mac, frame + kArpSender);
  std::fill(frame + kArpEnd, frame + kShortestFrame, 0);
  return kShortestFrame;
}

size_t AnswerSolicitation(const NeighbourResponder& own, uint8_t* frame,
                          size_t size) {
  if (size < kNdOptions) return 0;
  uint8_t* const ip = frame + kEthernetSize;
  const size_t end = kIcmp + wire::Load16(ip + 4);
  if (ip[0] >> 4 != 6 || ip[6] != IPPROTO_ICMPV6 || ip[7] != kNdHopLimit ||
      end < kNdOptions || end > size || (end - kIcmp) % 8 != 0 ||
      wire::Load16(frame + kIcmp) != ND_NEIGHBOR_SOLICIT << 8 ||
      IpAddress::FromV6(frame + kNdTarget) != own.address ||
      IcmpSum(frame, end) != 0xFFFF) {
    return 0;
  }
  MacAddress asker_mac = MacAt(frame + own.mac.size());
  for (size_t at = kNdOptions; at < end; at += frame[at + 1] * size_t{8}) {
    if (frame[at + 1] == 0) return 0;
    if (frame[at] == ND_OPT_SOURCE_LINKADDR) asker_mac = MacAt(frame + at + 2);
  }
  // A host that is testing whether the address is free has none of its own.
  IpAddress asker = IpAddress::FromV6(ip + 8);
  const bool to_all = asker == IpAddress{};
  if (to_all) {
    asker.bytes = {0xFF, 0x02, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1};
    asker_mac = {0x33, 0x33, 0, 0, 0, 1};
  }

  constexpr size_t kEnd = NeighbourResponder::kLongestAnswer;
  Address(frame, asker_mac, own.mac);
  wire::Store32(ip, 6U << 28);
  wire::Store16(ip + 4, kEnd - kIcmp);
  std::ranges::copy(own.address.bytes, ip + 8);
  std::ranges::copy(asker.bytes, ip + 24);
  std::fill(frame + kIcmp, frame + kNdTarget, 0);
  frame[kIcmp] = ND_NEIGHBOR_ADVERT;
  frame[kIcmp + 4] = to_all ? kOverride : kOverride | kSolicited;
  frame[kNdOptions] = ND_OPT_TARGET_LINKADDR;
  frame[kNdOptions + 1] = kMacOptionSize / 8;
  std::ranges::copy(own.mac, frame + kNdOptions + 2);
  wire::Store16(frame + kIcmp + 2, ~uint32_t{IcmpSum(frame, kEnd)});
  return kEnd;
}

}  // namespace

size_t NeighbourResponder::Answer(uint8_t* frame, size_t size) const {
  if (size < kEthernetSize ||
      wire::Load16(frame + kEthernetSize - 2) != ether_type()) {
    return 0;
  }
  return address.is_v4() ? AnswerArp(*this, frame, size)
                         : AnswerSolicitation(*this, frame, size);
}

uint16_t NeighbourResponder::ether_type() const {
  return address.is_v4() ? kEtherTypeArp : wire::kEtherTypeIpv6;
}

uint32_t NeighbourResponder::address_tail_offset() const {
  return (address.is_v4() ? kArpEnd : kNdOptions) - 4;
}

MacAddress NeighbourResponder::solicited_mac() const {
  return {0x33,
          0x33,
          0xFF,
          address.bytes[13],
          address.bytes[14],
          address.bytes[15]};
}

}  // namespace mrc::dpdk
