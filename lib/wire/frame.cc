#include "wire/frame.h"

#include <array>
#include <bit>
#include <cassert>
#include <cstring>

#include "wire/crc32.h"
#include "wire/crc32_shift.h"
#include "wire/icrc.h"

namespace mrc::wire {
namespace {

constexpr auto kShiftOfPowerOfTwo = [] {
  std::array<uint32_t, std::bit_width(uint32_t{kMaxMtu})> shifts{};
  for (size_t i = 0; i < shifts.size(); ++i) shifts[i] = CrcShift(1U << i);
  return shifts;
}();

// `crc` covers all before the pad.
void WritePadAndIcrc(const TxFrame& frame, uint32_t crc, uint8_t* out) {
  if (frame.pad() != 0) {
    StoreRaw<uint32_t>(out, 0);
    crc = Crc32(crc, out, frame.pad());
  }
  StoreRaw<uint32_t>(out + frame.pad(), htole32(crc));
}

}  // namespace

void Serialize(const TxFrame& frame, uint8_t* out, size_t skip) {
  assert(frame.kind != PayloadKind::kAbsent);
  // Hides the size's bound, or GCC copies with `rep movs`, which is slow to
  // start.
  size_t header_size = frame.header_size - skip;
  asm("" : "+r"(header_size));
  std::memcpy(out, frame.header + skip, header_size);
  uint8_t* payload = out + header_size;
  if (frame.kind == PayloadKind::kSealed) {
    if (frame.payload_size != 0) {
      std::memcpy(payload, frame.payload, frame.payload_size);
    }
    return;
  }

  uint32_t crc = HeaderIcrc(frame.header + frame.ip_offset,
                            frame.header_size - frame.ip_offset);
  if (frame.payload_size != 0 && !frame.ReadPayload([&] {
        crc = CopyAndCrc32(crc, payload, frame.payload, frame.payload_size);
      })) [[unlikely]] {
    // The buffer may still hold what was sent to another peer.
    std::memset(payload, 0, frame.payload_size);
    crc = ~Crc32(crc, payload, frame.payload_size);
  }
  WritePadAndIcrc(frame, crc, payload + frame.payload_size);
}

size_t SerializeTrailer(const TxFrame& frame, uint32_t payload_crc,
                        uint8_t* out) {
  uint32_t crc = HeaderIcrc(frame.header + frame.ip_offset,
                            frame.header_size - frame.ip_offset);
  for (uint32_t bits = frame.payload_size; bits != 0; bits &= bits - 1) {
    crc = CrcMultiply(crc, kShiftOfPowerOfTwo[std::countr_zero(bits)]);
  }
  WritePadAndIcrc(frame, crc ^ payload_crc, out);
  return frame.pad() + kIcrcSize;
}

}  // namespace mrc::wire
