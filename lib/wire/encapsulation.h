// Builds the headers in front of the BTH.

#ifndef MRC_WIRE_ENCAPSULATION_H_
#define MRC_WIRE_ENCAPSULATION_H_

#include <cstdint>
#include <cstring>

#include "base/address.h"
#include "wire/frame.h"

namespace mrc::wire {

enum class Tunnel : uint8_t { kNone, kSrv6, kSrv6WithSrh };

// The fields that steer one packet.
struct Ev {
  PlaneId plane{};
  uint16_t udp_port = 0;
  uint16_t flow_label = 0;  // Its low bits. Not sent over IPv4.
  IpAddress usids{};        // The outer destination, under SRv6.
  // With an SRH: further uSIDs, or zero to carry a copy of `usids`.
  IpAddress more_usids{};
};

// The start of the Ethernet header on one port.
struct PortAddresses {
  MacAddress next_hop{};
  MacAddress own{};
};

// The entropy field of a reply. The specification does not settle which half is
// which, hence `port_high`.
constexpr uint32_t PackEntropy(uint16_t udp_port, uint16_t flow_label,
                               bool port_high) {
  return port_high ? uint32_t{udp_port} << 16 | flow_label
                   : uint32_t{flow_label} << 16 | udp_port;
}

// The headers for one destination, made once and patched for each packet.
class Encapsulation {
 public:
  struct Options {
    IpAddress source{};
    IpAddress destination{};  // Of the same IP version.
    uint16_t udp_port = kMrcUdpPort;
    Tunnel tunnel = Tunnel::kNone;
    IpAddress outer_source{};
  };

  explicit Encapsulation(const Options& options);

  // Starts `frame` as a packet with `headers_size` bytes from the BTH on and
  // `payload_size` bytes of inline payload. Returns where the BTH goes; the
  // caller writes those headers and sets the payload's address.
  uint8_t* Begin(TxFrame& frame, const PortAddresses& port, const Ev& ev,
                 TrafficClass traffic_class, size_t headers_size,
                 uint32_t payload_size) const;

  // IPv6 in SRv6 with no SRH is the usual case. For that one Begin has a form
  // with no branch, which leaves the EV in registers.
  bool is_usual() const {
    return layout_.tunnel == Tunnel::kSrv6 && !layout_.ipv4;
  }
  uint8_t* BeginUsual(TxFrame& frame, const PortAddresses& port, const Ev& ev,
                      TrafficClass traffic_class, size_t headers_size,
                      uint32_t payload_size) const {
    constexpr size_t kIp = kEthernetSize + kIpv6Size;
    return BeginAs({Tunnel::kSrv6, false, kIp, kIp + kIpv6Size}, frame, port,
                   ev, traffic_class, headers_size, payload_size);
  }

 private:
  struct Layout {
    Tunnel tunnel;
    bool ipv4;
    uint8_t ip_offset = 0;
    uint8_t udp_offset = 0;
  };

  uint8_t* BeginAs(Layout layout, TxFrame& frame, const PortAddresses& port,
                   const Ev& ev, TrafficClass traffic_class,
                   size_t headers_size, uint32_t payload_size) const;

  // Covers the longest prefix, and copies as whole vectors.
  static constexpr size_t kTemplateSize = 128;

  // In halves, as uSIDs are computed: one load could not take them from two
  // recent stores.
  static void StoreAddress(uint8_t* at, const IpAddress& address) {
    StoreRaw(at, LoadRaw<uint64_t>(&address.bytes[0]));
    StoreRaw(at + 8, LoadRaw<uint64_t>(&address.bytes[8]));
  }

  uint8_t template_[kTemplateSize] = {};
  Layout layout_;
  uint16_t ipv4_sum_ = 0;  // Of the template's header.
};

[[gnu::always_inline]] inline uint8_t* Encapsulation::BeginAs(
    Layout layout, TxFrame& frame, const PortAddresses& port, const Ev& ev,
    TrafficClass traffic_class, size_t headers_size,
    uint32_t payload_size) const {
  const auto [tunnel, ipv4, ip_offset, udp_offset] = layout;
  frame.payload = nullptr;
  frame.payload_size = payload_size;
  frame.ip_offset = ip_offset;
  frame.bth_offset = udp_offset + kUdpSize;
  frame.header_size = static_cast<uint8_t>(frame.bth_offset + headers_size);
  frame.kind = PayloadKind::kInline;
  frame.plane = ev.plane;
  const auto size = static_cast<uint32_t>(frame.size());

  uint8_t* const header = frame.header;
  std::memcpy(header, template_, kTemplateSize);
  std::memcpy(header, &port, sizeof port);

  const uint32_t ipv6_word =
      6U << 28 | uint32_t{traffic_class.byte} << 20 | ev.flow_label;
  if (tunnel != Tunnel::kNone) {
    uint8_t* outer = header + kEthernetSize;
    Store32(outer, ipv6_word);
    Store16(outer + 4, size - kEthernetSize - kIpv6Size);
    StoreAddress(outer + 24, ev.usids);
    if (tunnel == Tunnel::kSrv6WithSrh) {
      const bool extends = ev.more_usids != IpAddress{};
      outer[kIpv6Size + 3] = extends ? 1 : 0;
      StoreAddress(outer + kIpv6Size + 8, extends ? ev.more_usids : ev.usids);
    }
  }

  uint8_t* ip = header + ip_offset;
  if (ipv4) {
    ip[1] = traffic_class.byte;
    Store16(ip + 2, size - ip_offset);
    Store16(ip + 10, ~uint32_t{FoldSum(ipv4_sum_ + traffic_class.byte + size -
                                       ip_offset)});
  } else {
    Store32(ip, ipv6_word);
    Store16(ip + 4, size - udp_offset);
  }

  uint8_t* udp = header + udp_offset;
  Store16(udp, ev.udp_port);
  Store16(udp + 4, size - udp_offset);
  return udp + kUdpSize;
}

// A trim NACK carries the trimmed packet's UDP length as its own (7.5.5.6).
inline void OverrideUdpLength(TxFrame& frame, uint16_t length) {
  Store16(frame.header + frame.bth_offset - kUdpSize + 4, length);
}

}  // namespace mrc::wire

#endif  // MRC_WIRE_ENCAPSULATION_H_
