#include "wire/crc32.h"

#include <isa-l/crc.h>

#include <cstring>

#include "wire/crc32_fold.h"
#include "wire/crc32_short.h"

namespace mrc::wire {
namespace {

// Inlined, it would copy with `rep movs`, which is slow to start.
[[gnu::noinline]] uint32_t CopyThenCrc(uint32_t crc, uint8_t* to,
                                       const uint8_t* from, size_t size) {
  std::memcpy(to, from, size);
  return Crc32(crc, to, size);
}

uint32_t CrcAlone(uint32_t crc, const uint8_t* data, size_t size,
                  SideCopy& /*side*/) {
  return Crc32(crc, data, size);
}

#if defined(__x86_64__)
constexpr size_t kLongestWordCopy = 64;

template <decltype(&FoldCopy512) Fold>
uint32_t FusedCopyCrc(uint32_t crc, uint8_t* to, const uint8_t* from,
                      size_t size) {
  const size_t bulk = size / kFoldBlock * kFoldBlock;
  if (bulk != 0) crc = Fold(crc, to, from, bulk);
  if (bulk == size) return crc;
  if (size - bulk <= kLongestWordCopy) {
    return ShortCopyAndCrc32(crc, to + bulk, from + bulk, size - bulk);
  }
  return CopyThenCrc(crc, to + bulk, from + bulk, size - bulk);
}

template <decltype(&FoldBeside512) Fold>
uint32_t FusedCrcBeside(uint32_t crc, const uint8_t* data, size_t size,
                        SideCopy& side) {
  const size_t bulk = size / kFoldBlock * kFoldBlock;
  if (bulk == 0 || side.size < kFoldBlock) return Crc32(crc, data, size);
  crc = Fold(crc, data, bulk, side);
  return bulk == size ? crc : Crc32(crc, data + bulk, size - bulk);
}
#endif

}  // namespace

uint32_t Crc32(uint32_t crc, const uint8_t* data, size_t size) {
  return crc32_gzip_refl(crc, data, size);
}

uint32_t Crc32(uint32_t crc, const uint8_t* data, size_t size, SideCopy& side) {
  static const auto kBest = CopyCrcKernels().front().run_beside;
  return kBest(crc, data, size, side);
}

uint32_t CopyAndCrc32(uint32_t crc, uint8_t* to, const uint8_t* from,
                      size_t size) {
  static const auto kBest = CopyCrcKernels().front().run;
  return kBest(crc, to, from, size);
}

// Allocates nothing, since the first large packet may come when memory is
// short.
absl::InlinedVector<CopyCrcKernel, 4> CopyCrcKernels() {
  absl::InlinedVector<CopyCrcKernel, 4> kernels;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("vpclmulqdq")) {
    if (__builtin_cpu_supports("avx512f")) {
      kernels.push_back({"fused512", FusedCopyCrc<FoldCopy512>,
                         FusedCrcBeside<FoldBeside512>});
    }
    if (__builtin_cpu_supports("avx2")) {
      kernels.push_back({"fused256", FusedCopyCrc<FoldCopy256>,
                         FusedCrcBeside<FoldBeside256>});
    }
  }
  if (__builtin_cpu_supports("pclmul") && __builtin_cpu_supports("avx")) {
    kernels.push_back(
        {"fused128", FusedCopyCrc<FoldCopy128>, FusedCrcBeside<FoldBeside128>});
  }
#endif
  kernels.push_back({"memcpy_then_isal", CopyThenCrc, CrcAlone});
  return kernels;
}

}  // namespace mrc::wire
