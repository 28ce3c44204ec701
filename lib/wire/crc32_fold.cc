// Built once for each vector width, with that width's instructions enabled. It
// must therefore use no inline function that other files share: the linker
// could keep this file's copy for a CPU that cannot run it.

#include "wire/crc32_fold.h"

#include <immintrin.h>

#include "wire/crc32_short.h"

namespace mrc::wire {
namespace {

// x^exponent modulo the CRC's polynomial, bit-reflected and shifted as a
// carry-less multiplication of reflected operands needs it.
constexpr long long FoldConstant(size_t exponent) {
  uint32_t remainder = 0x80000000;
  for (size_t i = 0; i < exponent; ++i) {
    remainder = (remainder >> 1) ^ ((remainder & 1) != 0 ? 0xEDB88320 : 0);
  }
  return static_cast<long long>(remainder) << 1;
}

// The multipliers that move a 128-bit lane forward by this many bytes.
template <size_t Bytes>
__m128i Multipliers() {
  constexpr long long kHigh = FoldConstant(Bytes * 8 - 32);
  constexpr long long kLow = FoldConstant(Bytes * 8 + 32);
  return _mm_set_epi64x(kHigh, kLow);
}

#if MRC_FOLD_BITS == 512
using Vector = __m512i;
Vector Widen(__m128i lane) { return _mm512_zextsi128_si512(lane); }
Vector Repeat(__m128i lane) { return _mm512_maskz_broadcast_i32x4(~0, lane); }
Vector Load(const uint8_t* at) { return _mm512_loadu_si512(at); }
void Store(uint8_t* at, Vector v) { _mm512_storeu_si512(at, v); }
Vector Fold(Vector v, Vector by) {
  return _mm512_clmulepi64_epi128(v, by, 0x00) ^
         _mm512_clmulepi64_epi128(v, by, 0x11);
}
#define MRC_FOLD_COPY FoldCopy512
#elif MRC_FOLD_BITS == 256
using Vector = __m256i;
Vector Widen(__m128i lane) { return _mm256_zextsi128_si256(lane); }
Vector Repeat(__m128i lane) { return _mm256_broadcastsi128_si256(lane); }
Vector Load(const uint8_t* at) {
  return _mm256_loadu_si256(reinterpret_cast<const Vector*>(at));
}
void Store(uint8_t* at, Vector v) {
  _mm256_storeu_si256(reinterpret_cast<Vector*>(at), v);
}
Vector Fold(Vector v, Vector by) {
  return _mm256_clmulepi64_epi128(v, by, 0x00) ^
         _mm256_clmulepi64_epi128(v, by, 0x11);
}
#define MRC_FOLD_COPY FoldCopy256
#else
using Vector = __m128i;
Vector Widen(__m128i lane) { return lane; }
Vector Repeat(__m128i lane) { return lane; }
Vector Load(const uint8_t* at) {
  return _mm_loadu_si128(reinterpret_cast<const Vector*>(at));
}
void Store(uint8_t* at, Vector v) {
  _mm_storeu_si128(reinterpret_cast<Vector*>(at), v);
}
Vector Fold(Vector v, Vector by) {
  return _mm_clmulepi64_si128(v, by, 0x00) ^ _mm_clmulepi64_si128(v, by, 0x11);
}
#define MRC_FOLD_COPY FoldCopy128
#endif

constexpr size_t kWidth = sizeof(Vector);
constexpr size_t kStride = 4 * kWidth;
static_assert(kFoldBlock % kStride == 0);

Vector Copy(uint8_t* to, const uint8_t* from) {
  Vector v = Load(from);
  // Keeps the compiler from loading the source a second time for the fold.
  asm("" : "+v"(v));
  Store(to, v);
  return v;
}

}  // namespace

uint32_t MRC_FOLD_COPY(uint32_t crc, uint8_t* to, const uint8_t* from,
                       size_t size) {
  Vector a = Copy(to, from) ^ Widen(_mm_cvtsi32_si128(static_cast<int>(~crc)));
  Vector b = Copy(to + kWidth, from + kWidth);
  Vector c = Copy(to + 2 * kWidth, from + 2 * kWidth);
  Vector d = Copy(to + 3 * kWidth, from + 3 * kWidth);

  const Vector by_stride = Repeat(Multipliers<kStride>());
  for (size_t at = kStride; at < size; at += kStride) {
    a = Fold(a, by_stride) ^ Copy(to + at, from + at);
    b = Fold(b, by_stride) ^ Copy(to + at + kWidth, from + at + kWidth);
    c = Fold(c, by_stride) ^ Copy(to + at + 2 * kWidth, from + at + 2 * kWidth);
    d = Fold(d, by_stride) ^ Copy(to + at + 3 * kWidth, from + at + 3 * kWidth);
  }

  // One vector remains that has the CRC of the whole.
  uint8_t rest[kWidth];
  Store(rest, Fold(a, Repeat(Multipliers<3 * kWidth>())) ^
                  Fold(b, Repeat(Multipliers<2 * kWidth>())) ^
                  Fold(c, Repeat(Multipliers<kWidth>())) ^ d);
  static constexpr uint8_t kNoMask[kWidth] = {};
  return ShortCrc32(~uint32_t{0}, rest, kNoMask, kWidth);
}

}  // namespace mrc::wire
