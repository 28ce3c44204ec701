// Finishes a frame early, so that an emulated switch can hold or damage it.

#ifndef MRC_LINK_SEAL_H_
#define MRC_LINK_SEAL_H_

#include <cstdint>
#include <cstring>
#include <optional>

#include "wire/frame.h"

namespace mrc {

// Writes the frame to `buffer`, with its ICRC, and then flips a verdict's bit.
// The result is a sealed frame whose payload lies in `buffer`.
inline wire::TxFrame Seal(const wire::TxFrame& frame,
                          std::optional<uint32_t> flip_bit, uint8_t* buffer) {
  wire::Serialize(frame, buffer);
  if (flip_bit) buffer[*flip_bit / 8] ^= 1 << *flip_bit % 8;

  wire::TxFrame sealed = frame;
  std::memcpy(sealed.header, buffer, frame.header_size);
  sealed.payload = buffer + frame.header_size;
  sealed.payload_size = static_cast<uint32_t>(frame.size()) - frame.header_size;
  sealed.kind = wire::PayloadKind::kSealed;
  return sealed;
}

}  // namespace mrc

#endif  // MRC_LINK_SEAL_H_
