#include "wire/icrc.h"

#include <array>

#include "wire/crc32.h"
#include "wire/crc32_short.h"
#include "wire/frame.h"

namespace mrc::wire {
namespace {

// The CRC of the eight 0xFF bytes that stand in for InfiniBand's local header.
constexpr uint32_t kCrcOfPrefix = ~0xDEBB20E3;

// A Write's headers with neither timestamp nor immediate.
constexpr size_t kPlainWriteHeaders = kUdpSize + Bth::kSize + 20;

using Mask = std::array<uint8_t, kMaxHeaderSize>;

// Ones in the fields that switches may change.
constexpr Mask VariantBits(bool ipv4) {
  Mask mask{};
  if (ipv4) {
    mask[1] = mask[8] = mask[10] = mask[11] = 0xFF;
  } else {
    mask[0] = 0x0F;
    mask[1] = mask[2] = mask[3] = mask[7] = 0xFF;
  }
  const size_t udp = ipv4 ? kIpv4Size : kIpv6Size;
  mask[udp + 6] = mask[udp + 7] = mask[udp + kUdpSize + 4] = 0xFF;
  return mask;
}

constexpr Mask kIpv4Mask = VariantBits(true);
constexpr Mask kIpv6Mask = VariantBits(false);

[[gnu::noinline]] uint32_t MaskThenCrc(const uint8_t* ip, const uint8_t* mask,
                                       size_t size) {
  // Stored in the blocks that the CRC loads. Patching single bytes would make
  // those loads wait until every earlier store has reached the cache.
  using Block = uint8_t __attribute__((vector_size(16)));
  alignas(Block) uint8_t masked[kMaxHeaderSize];
  size_t at = 0;
  for (; at + sizeof(Block) <= size; at += sizeof(Block)) {
    StoreRaw(masked + at, LoadRaw<Block>(ip + at) | LoadRaw<Block>(mask + at));
  }
  for (; at < size; ++at) masked[at] = ip[at] | mask[at];
  return Crc32(kCrcOfPrefix, masked, size);
}

}  // namespace

uint32_t HeaderIcrc(const uint8_t* ip, size_t size) {
  const uint8_t* mask = (IsIpv4(ip) ? kIpv4Mask : kIpv6Mask).data();
#if defined(__x86_64__)
  static_assert(kMaxHeaderSize <= kLongestShortCrc);
  if (__builtin_cpu_supports("pclmul") && __builtin_cpu_supports("avx")) {
    return ShortCrc32(kCrcOfPrefix, ip, mask, size);
  }
#endif
  return MaskThenCrc(ip, mask, size);
}

uint32_t Icrc(const uint8_t* ip, size_t size, SideCopy& side) {
  if (size <= kMaxHeaderSize) return HeaderIcrc(ip, size);
  // Splitting where the payload usually starts keeps its loads aligned.
  const size_t head = (IsIpv4(ip) ? kIpv4Size : kIpv6Size) + kPlainWriteHeaders;
  return Crc32(HeaderIcrc(ip, head), ip + head, size - head, side);
}

}  // namespace mrc::wire
