// What marks a datagram as one contact's, at the cost of no byte.
//
// The receiver's tag for the contact takes the place of two bytes of the BTH
// that the receiver knows: the reserved one, and the block of the destination
// QP. The top 48 bits of its nonce are XORed into the P_Key and the ICRC, so
// that whoever cannot see the traffic cannot make a packet that passes both.

#ifndef MRC_LINK_UDP_STAMP_H_
#define MRC_LINK_UDP_STAMP_H_

#include <cstdint>
#include <span>

#include "wire/headers.h"
#include "wire/ip.h"

namespace mrc::udp {

// Each datagram must hold a BTH and an ICRC.
struct Stamp {
  static uint16_t TagOf(std::span<const uint8_t> datagram) {
    return wire::Load16(&datagram[kTagAt]);
  }

  void Apply(std::span<uint8_t> datagram) const {
    Toggle(datagram);
    wire::Store16(&datagram[kTagAt], tag);
  }
  // `block` is the receiver's.
  void Remove(std::span<uint8_t> datagram, int block) const {
    Toggle(datagram);
    const wire::Opcode opcode{datagram[0]};
    const bool endpoint = opcode == wire::Opcode::kEndpointRequest ||
                          opcode == wire::Opcode::kEndpointResponse;
    wire::Store16(&datagram[kTagAt], endpoint ? kEndpointQpn.block() : block);
  }

  uint16_t tag = 0;
  uint64_t nonce = 0;

 private:
  static constexpr size_t kPkeyAt = 2;
  static constexpr size_t kTagAt = 4;

  void Toggle(std::span<uint8_t> datagram) const {
    uint8_t* const pkey = &datagram[kPkeyAt];
    wire::Store16(pkey,
                  wire::Load16(pkey) ^ static_cast<uint16_t>(nonce >> 16));
    uint8_t* const icrc = datagram.last(wire::kIcrcSize).data();
    wire::Store32(icrc,
                  wire::Load32(icrc) ^ static_cast<uint32_t>(nonce >> 32));
  }
};

}  // namespace mrc::udp

#endif  // MRC_LINK_UDP_STAMP_H_
