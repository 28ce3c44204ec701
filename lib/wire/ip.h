// The layout of the headers in front of the BTH.

#ifndef MRC_WIRE_IP_H_
#define MRC_WIRE_IP_H_

#include <cstddef>
#include <cstdint>

#include "wire/bytes.h"

namespace mrc::wire {

inline constexpr size_t kEthernetSize = 14;
inline constexpr size_t kIpv4Size = 20;
inline constexpr size_t kIpv6Size = 40;
inline constexpr size_t kSrhSize = 24;  // With one segment.
inline constexpr size_t kUdpSize = 8;
inline constexpr size_t kIcrcSize = 4;

inline constexpr uint16_t kEtherTypeIpv4 = 0x0800;
inline constexpr uint16_t kEtherTypeVlan = 0x8100;
inline constexpr uint16_t kEtherTypeIpv6 = 0x86DD;

inline constexpr uint8_t kHopLimit = 64;  // As we send it.

inline constexpr uint8_t kProtocolIpv4 = 4;
inline constexpr uint8_t kProtocolUdp = 17;
inline constexpr uint8_t kProtocolIpv6 = 41;
inline constexpr uint8_t kProtocolRouting = 43;
inline constexpr uint8_t kRoutingTypeSrh = 4;

// The specification's default (7.5.5.2), and RoCEv2's, which it may have meant.
inline constexpr uint16_t kMrcUdpPort = 4971;
inline constexpr uint16_t kRoceUdpPort = 4791;

enum class Ecn : uint8_t { kNotCapable = 0, kCapable = 2, kCongested = 3 };

// The IPv6 traffic class, or the IPv4 type of service.
struct TrafficClass {
  static constexpr TrafficClass Of(uint8_t dscp, Ecn ecn) {
    return {static_cast<uint8_t>(dscp << 2 | static_cast<uint8_t>(ecn))};
  }
  constexpr uint8_t dscp() const { return byte >> 2; }
  constexpr Ecn ecn() const { return Ecn{static_cast<uint8_t>(byte & 3)}; }

  uint8_t byte = 0;
};

// The specification names these code points and leaves their values to a site.
struct DscpMap {
  uint8_t no_trim = 0;
  uint8_t trimmable = 10;
  uint8_t retransmit = 12;
  uint8_t trimmed = 44;
  uint8_t trimmed_last_hop = 46;
  uint8_t control = 48;
};

// `ip` points at an IPv4 or IPv6 header.
inline bool IsIpv4(const uint8_t* ip) { return ip[0] >> 4 == 4; }

inline TrafficClass ReadTrafficClass(const uint8_t* ip, bool ipv4) {
  return {ipv4 ? ip[1] : static_cast<uint8_t>(Load16(ip) >> 4)};
}
inline TrafficClass ReadTrafficClass(const uint8_t* ip) {
  return ReadTrafficClass(ip, IsIpv4(ip));
}

// Adds the carries of a sum of 16-bit words back in.
constexpr uint16_t FoldSum(uint32_t sum) {
  sum = (sum & 0xFFFF) + (sum >> 16);
  return static_cast<uint16_t>(sum + (sum >> 16));
}

// The one's complement sum of an IPv4 header without options: 0xFFFF if the
// header is intact.
inline uint16_t Ipv4Sum(const uint8_t* ip) {
  uint32_t sum = 0;
  for (size_t i = 0; i < kIpv4Size; i += 2) sum += Load16(ip + i);
  return FoldSum(sum);
}

inline void UpdateIpv4Checksum(uint8_t* ip) {
  Store16(ip + 10, 0);
  Store16(ip + 10, ~uint32_t{Ipv4Sum(ip)});
}

}  // namespace mrc::wire

#endif  // MRC_WIRE_IP_H_
