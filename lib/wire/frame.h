// Frames as the engine and a link exchange them.

#ifndef MRC_WIRE_FRAME_H_
#define MRC_WIRE_FRAME_H_

#include <cstddef>
#include <cstdint>

#include "base/access_guard.h"
#include "base/ids.h"
#include "wire/headers.h"
#include "wire/ip.h"

namespace mrc::wire {

// Enough for any headers that we send: an SRH and a SACK take 174 bytes.
inline constexpr size_t kMaxHeaderSize = 176;
inline constexpr size_t kMaxFrameSize = kMaxHeaderSize + kMaxMtu + kIcrcSize;

enum class PayloadKind : uint8_t {
  // Readable until Link::Send returns, so the link copies it.
  kInline,
  // Readable until the link reports it released, so the link need not copy it.
  kExternal,
  // Like kExternal, but only the NIC can read it, so its CRC is given. Only for
  // memory that the link has mapped as a GPU's.
  kDevice,
  // Only its size is known. For simulations that skip the bytes.
  kAbsent,
  // Like kInline, but header and payload are the finished frame: no pad or ICRC
  // is to be added. For frames that an emulated switch has held or damaged.
  kSealed,
};

// A frame to send: its headers, and a reference to its payload. The pad and the
// ICRC are added by Serialize().
struct TxFrame {
  size_t pad() const { return -payload_size & 3; }
  size_t size() const {
    const size_t body = size_t{header_size} + payload_size;
    return kind == PayloadKind::kSealed ? body : body + pad() + kIcrcSize;
  }
  bool external() const {
    return kind == PayloadKind::kExternal || kind == PayloadKind::kDevice;
  }
  Qpn dest_qpn() const { return Qpn(Load32(header + bth_offset + 4)); }
  // Sets the BTH's AR bit.
  void RequestAck() { header[bth_offset + 8] |= 0x80; }

  // Runs `read`, which reads the payload. False if its memory has gone.
  template <typename Read>
  bool ReadPayload(const Read& read) const {
    if (guard != nullptr) return guard->Run(payload, payload_size, read);
    read();
    return true;
  }

  // Left uninitialised: a frame is built in place, on the data path.
  uint8_t header[kMaxHeaderSize];
  const uint8_t* payload = nullptr;
  AccessGuard* guard = nullptr;  // Set if the payload is the program's memory.
  uint32_t payload_size = 0;
  uint32_t payload_crc = 0;  // Of a kDevice payload alone.
  uint8_t header_size = 0;
  uint8_t ip_offset = 0;  // Of the inner IP header, where the ICRC starts.
  uint8_t bth_offset = 0;
  PayloadKind kind = PayloadKind::kInline;
  PlaneId plane;
};

// A frame that has arrived, from its Ethernet header on, without the FCS.
struct RxFrame {
  const uint8_t* data = nullptr;
  uint32_t size = 0;
  PlaneId plane{};
  // The frame was sent with PayloadKind::kAbsent: `size` is its size on the
  // wire, and only its headers are readable.
  bool payload_absent = false;
  // If there is a body, `data` has only so many bytes, which end with the BTH,
  // and the rest of the frame is there.
  uint8_t headers_size = 0;
  const uint8_t* body = nullptr;
};

// Writes the frame's size() bytes to `out`, less the first `skip` of its
// header. The ICRC is that of the bytes written, so it holds even if the
// program rewrites the payload meanwhile. If it has unmapped it, the ICRC is
// wrong.
void Serialize(const TxFrame& frame, uint8_t* out, size_t skip = 0);

// Writes only what follows the payload, and returns its size: at most 7 bytes.
// `payload_crc` is Crc32(0, ...) of the payload, which is not read.
size_t SerializeTrailer(const TxFrame& frame, uint32_t payload_crc,
                        uint8_t* out);

}  // namespace mrc::wire

#endif  // MRC_WIRE_FRAME_H_
