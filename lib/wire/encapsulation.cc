#include "wire/encapsulation.h"

namespace mrc::wire {
namespace {

constexpr uint16_t kDontFragment = 0x4000;

}  // namespace

Encapsulation::Encapsulation(const Options& options)
    : layout_{options.tunnel, options.source.is_v4()} {
  Store16(template_ + 12, layout_.ipv4 && layout_.tunnel == Tunnel::kNone
                              ? kEtherTypeIpv4
                              : kEtherTypeIpv6);
  uint8_t* at = template_ + kEthernetSize;

  const uint8_t inner = layout_.ipv4 ? kProtocolIpv4 : kProtocolIpv6;
  if (layout_.tunnel != Tunnel::kNone) {
    at[6] = layout_.tunnel == Tunnel::kSrv6WithSrh ? kProtocolRouting : inner;
    at[7] = kHopLimit;
    StoreAddress(at + 8, options.outer_source);
    at += kIpv6Size;
  }
  if (layout_.tunnel == Tunnel::kSrv6WithSrh) {
    at[0] = inner;
    at[1] = kSrhSize / 8 - 1;
    at[2] = kRoutingTypeSrh;
    at += kSrhSize;
  }

  layout_.ip_offset = static_cast<uint8_t>(at - template_);
  if (layout_.ipv4) {
    at[0] = 0x45;
    Store16(at + 6, kDontFragment);
    at[8] = kHopLimit;
    at[9] = kProtocolUdp;
    std::memcpy(at + 12, options.source.v4_bytes(), 4);
    std::memcpy(at + 16, options.destination.v4_bytes(), 4);
    ipv4_sum_ = Ipv4Sum(at);
    at += kIpv4Size;
  } else {
    at[6] = kProtocolUdp;
    at[7] = kHopLimit;
    StoreAddress(at + 8, options.source);
    StoreAddress(at + 24, options.destination);
    at += kIpv6Size;
  }

  layout_.udp_offset = static_cast<uint8_t>(at - template_);
  Store16(at + 2, options.udp_port);
}

uint8_t* Encapsulation::Begin(TxFrame& frame, const PortAddresses& port,
                              const Ev& ev, TrafficClass traffic_class,
                              size_t headers_size,
                              uint32_t payload_size) const {
  return BeginAs(layout_, frame, port, ev, traffic_class, headers_size,
                 payload_size);
}

}  // namespace mrc::wire
