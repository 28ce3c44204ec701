// The protocol's settings, which all QPs of a device share.

#ifndef MRC_TRANSPORT_SETTINGS_H_
#define MRC_TRANSPORT_SETTINGS_H_

#include <cstdint>
#include <optional>

#include "fabric/address_plan.h"
#include "wire/headers.h"
#include "wire/ip.h"

namespace mrc {

struct TransportSettings {
  // Whether any MRC device might send it. The top bit is only the kind of
  // membership.
  bool IsPlainPkey(uint16_t pkey) const {
    return (pkey | 0x8000) == wire::kDefaultPkey || pkey == reliability_pkey;
  }

  fabric::AddressPlan plan{};
  fabric::EntropyMode entropy = fabric::EntropyMode::kSrv6;
  bool srh = false;
  wire::DscpMap dscp{};
  // Whether the fabric trims. If not, data goes in the no_trim class.
  bool trimming = true;
  // Sent to, and listened on. If unset, the specification's port is sent to and
  // RoCEv2's is listened on as well.
  std::optional<uint16_t> udp_port{};

  // Follow the specification's timers, and send each reply separately.
  bool strict = false;

  // Points that the specification leaves open.
  bool entropy_port_high = false;
  bool responder_in_spdcid = false;
  uint16_t reliability_pkey = 0xFFFF;
  bool nack_outside_window = false;
  int first_port_bit = 0;
  uint16_t first_msn = 1;
  uint16_t first_rqmsn = 1;
  bool bitmap_msb_first = false;
};

}  // namespace mrc

#endif  // MRC_TRANSPORT_SETTINGS_H_
