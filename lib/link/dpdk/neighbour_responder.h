// Answers ARP requests (RFC 826) and neighbour solicitations (RFC 4861).

#ifndef MRC_LINK_DPDK_NEIGHBOUR_RESPONDER_H_
#define MRC_LINK_DPDK_NEIGHBOUR_RESPONDER_H_

#include <netinet/in.h>

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/address.h"
#include "wire/ip.h"

namespace mrc::dpdk {

inline constexpr MacAddress kBroadcast = {0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF};

// For one address on one port.
struct NeighbourResponder {
  static constexpr size_t kLongestAnswer = 86;
  static constexpr uint16_t kEtherTypeArp = 0x0806;

  // Cheap enough for every frame. It reads 21 bytes, whatever the frame's size.
  static bool MayBeRequest(const uint8_t* frame) {
    const uint16_t type = wire::Load16(frame + wire::kEthernetSize - 2);
    return type == wire::kEtherTypeIpv6
               ? frame[wire::kEthernetSize + 6] == IPPROTO_ICMPV6
               : type == kEtherTypeArp;
  }

  // Writes the answer over a valid request for the address, and returns its
  // size. For any other frame it returns 0. `frame` must have room for
  // kLongestAnswer.
  size_t Answer(uint8_t* frame, size_t size) const;

  // What a request has, for a filter: its EtherType, and where the last four
  // bytes of the address lie.
  uint16_t ether_type() const;
  uint32_t address_tail_offset() const;
  // Where IPv6 solicitations are sent.
  MacAddress solicited_mac() const;

  IpAddress address;
  MacAddress mac{};
};

}  // namespace mrc::dpdk

#endif  // MRC_LINK_DPDK_NEIGHBOUR_RESPONDER_H_
