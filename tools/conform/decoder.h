// Reads as much of a frame as it can. Unlike wire::Parse it refuses nothing
// that looks like MRC, so that a fault can be named, and takes what a capture
// holds in the middle of a fabric.

#ifndef MRC_TOOLS_CONFORM_DECODER_H_
#define MRC_TOOLS_CONFORM_DECODER_H_

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "wire/encapsulation.h"
#include "wire/parser.h"

namespace mrc::conform {

using Bytes = std::vector<uint8_t>;

enum class LinkLayer : uint8_t { kEthernet, kCooked, kCooked2, kRawIp };

// Points into its frame. Code points are a site's choice, so a trimmed packet
// is known by its length alone, and `trim` is never kLastHop.
struct Decoded : wire::Packet {
  bool Is(wire::Opcode opcode) const {
    return bth.opcode == opcode && has_headers;
  }
  bool is_data() const { return wire::IsWrite(bth.opcode) && has_headers; }
  bool is_control_request() const {
    return bth.opcode == wire::Opcode::kProbe ||
           bth.opcode == wire::Opcode::kEndpointRequest;
  }
  bool is_trimmed() const { return trim != wire::Trim::kNone; }
  // The packet that a SACK answers, unless that is a probe.
  Psn trigger() const { return sack.cack_psn + sack.ack_psn_offset; }
  // Whether a SACK says that `psn` has arrived, if it says either way.
  std::optional<bool> Shows(Psn psn) const;
  // Equal for two packets if all the fields that steer them are.
  uint64_t EvKey() const;

  uint16_t ip_offset = 0;  // Of the inner header.
  uint16_t bth_offset = 0;
  wire::Tunnel tunnel = wire::Tunnel::kNone;
  IpAddress outer_destination;
  std::span<const uint8_t> srh;
  uint8_t dscp = 0;  // Of the outermost header.
  uint16_t dest_port = 0;
  uint16_t udp_checksum = 0;
  uint8_t cc_type = 0;  // Of a SACK or NACK.
  // Whether the header that the opcode names is filled in.
  bool has_headers = false;
  // How the packet departs from the layout for its opcode, if it does.
  const char* flaw = nullptr;

  struct Icrc {
    uint32_t carried;
    uint32_t computed;
  };
  // Nothing if the packet was trimmed, or the capture lacks its end.
  std::optional<Icrc> icrc;
};

// `frame` is the start of a frame of `wire_size` bytes. Gives nothing unless it
// has UDP, on any port, and a BTH with an opcode in MRC's range.
std::optional<Decoded> Decode(std::span<const uint8_t> frame, size_t wire_size,
                              LinkLayer layer);

inline std::optional<Decoded> Decode(const Bytes& frame) {
  return Decode(frame, frame.size(), LinkLayer::kEthernet);
}

}  // namespace mrc::conform

#endif  // MRC_TOOLS_CONFORM_DECODER_H_
