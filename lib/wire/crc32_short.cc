// Take bit i of a message as y^i. The CRC register after n bytes is then the
// message times y^(-8n), modulo P. So each word is multiplied by a constant for
// its distance from the end, none waiting for another, and the sum is divided
// by y^64 as in Montgomery's reduction.
//
// Built with PCLMULQDQ and AVX enabled, under the same rule as crc32_fold.cc.

#include "wire/crc32_short.h"

#include <immintrin.h>

namespace mrc::wire {
namespace {

constexpr uint64_t kPolynomial = 0x1DB710641;

// The inverse of P, modulo y^64.
constexpr uint64_t Inverse() {
  uint64_t inverse = 0;
  uint64_t rest = 1;
  for (int bit = 0; bit < 64; ++bit) {
    if ((rest >> bit & 1) == 0) continue;
    inverse |= uint64_t{1} << bit;
    rest ^= kPolynomial << bit;
  }
  return inverse;
}

struct Tables {
  // y^(64 - 8k), for the word that starts k bytes from the end, and the same
  // for the word after it.
  alignas(16) uint64_t weights[kLongestShortCrc + 1][2] = {};
  // From [k], a vector that keeps only its last k bytes.
  uint8_t keep_last[32] = {};

  constexpr Tables() {
    uint64_t power = 1;
    for (int bit = 0; bit < 64; ++bit) {
      power = power << 1 ^ (power >> 31 != 0 ? kPolynomial : 0);
    }
    for (size_t k = 0; k <= kLongestShortCrc; ++k) {
      weights[k][0] = power;
      if (k >= 8) weights[k][1] = weights[k - 8][0];
      for (int bit = 0; bit < 8; ++bit) {
        power = (power ^ ((power & 1) != 0 ? kPolynomial : 0)) >> 1;
      }
    }
    for (size_t i = 16; i < 32; ++i) keep_last[i] = 0xFF;
  }
};
constexpr Tables kTables;

__m128i Load(const void* at) {
  return _mm_loadu_si128(static_cast<const __m128i*>(at));
}
__m128i Word(uint64_t value) {
  return _mm_cvtsi64_si128(static_cast<int64_t>(value));
}

__m128i WeighWord(uint64_t word, size_t from_end) {
  return _mm_clmulepi64_si128(Word(word), Load(kTables.weights[from_end]), 0);
}
__m128i WeighBlock(__m128i block, size_t from_end) {
  const __m128i weights = Load(kTables.weights[from_end]);
  return _mm_clmulepi64_si128(block, weights, 0x00) ^
         _mm_clmulepi64_si128(block, weights, 0x11);
}

uint32_t Reduce(__m128i sum) {
  constexpr uint64_t kInverse = Inverse();
  const __m128i constants = _mm_set_epi64x(kPolynomial, kInverse);
  const __m128i quotient = _mm_clmulepi64_si128(sum, constants, 0x00);
  return ~_mm_extract_epi32(
      sum ^ _mm_clmulepi64_si128(quotient, constants, 0x10), 2);
}

// Returns the bytes that it has stored.
template <typename Unsigned>
uint64_t CopyWord(uint8_t* to, const uint8_t* from) {
  Unsigned word = 0;
  __builtin_memcpy(&word, from, sizeof word);
  // Keeps the compiler from loading the source a second time.
  asm("" : "+r"(word));
  __builtin_memcpy(to, &word, sizeof word);
  return word;
}

[[gnu::always_inline]] inline uint32_t MaskedCrc(uint32_t crc,
                                                 const uint8_t* data,
                                                 const uint8_t* mask,
                                                 size_t size) {
  __m128i sum = WeighBlock((Load(data) | Load(mask)) ^ Word(~crc), size);
  size_t at = 16;
#pragma GCC unroll 4
  for (; at + 16 <= size; at += 16) {
    sum ^= WeighBlock(Load(data + at) | Load(mask + at), size - at);
  }
  if (at != size) {
    sum ^= WeighBlock((Load(data + size - 16) | Load(mask + size - 16)) &
                          Load(kTables.keep_last + (size - at)),
                      16);
  }
  return Reduce(sum);
}

}  // namespace

uint32_t ShortCrc32(uint32_t crc, const uint8_t* data, const uint8_t* mask,
                    size_t size) {
  // The headers of a Write over IPv6, for which the loop unrolls.
  constexpr size_t kUsual = 80;
  return size == kUsual ? MaskedCrc(crc, data, mask, kUsual)
                        : MaskedCrc(crc, data, mask, size);
}

uint32_t ShortCopyAndCrc32(uint32_t crc, uint8_t* to, const uint8_t* from,
                           size_t size) {
  __m128i sum = WeighWord(~crc, size);
  size_t at = 0;
  for (; at + 8 <= size; at += 8) {
    sum ^= WeighWord(CopyWord<uint64_t>(to + at, from + at), size - at);
  }
  if (at != size) {
    uint64_t rest = 0;
    for (size_t i = at; i < size; ++i) {
      rest |= CopyWord<uint8_t>(to + i, from + i) << 8 * (i - at);
    }
    sum ^= WeighWord(rest, size - at);
  }
  return Reduce(sum);
}

}  // namespace mrc::wire
