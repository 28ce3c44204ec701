// One bit for each PSN of the largest window.

#ifndef MRC_TRANSPORT_PSN_BITMAP_H_
#define MRC_TRANSPORT_PSN_BITMAP_H_

#include <array>
#include <cstdint>

#include "transport/qp_config.h"

namespace mrc {

// A ring: PSNs that are kSize apart share a bit.
class PsnBitmap {
 public:
  static constexpr int kSize = kMaxMpr * wire::kMprUnit;

  bool Test(Psn psn) const { return (words_[Word(psn)] & Bit(psn)) != 0; }
  void Set(Psn psn) { words_[Word(psn)] |= Bit(psn); }
  // Clears the bit, and returns what it was.
  bool Take(Psn psn) {
    if (!Test(psn)) return false;
    words_[Word(psn)] &= ~Bit(psn);
    return true;
  }

  // The 64 bits from `first`, which is the least significant.
  uint64_t Read64(Psn first) const {
    const uint32_t shift = first.value() % 64;
    const uint64_t low = words_[Word(first)] >> shift;
    return shift == 0 ? low : low | words_[Word(first + 64)] << (64 - shift);
  }
  void Clear64(Psn first) {
    const uint64_t below = Bit(first) - 1;
    words_[Word(first)] &= below;
    words_[Word(first + 64)] &= ~below;
  }

 private:
  static size_t Word(Psn psn) { return psn.value() % kSize / 64; }
  static uint64_t Bit(Psn psn) { return uint64_t{1} << (psn.value() % 64); }

  std::array<uint64_t, kSize / 64> words_{};
};

}  // namespace mrc

#endif  // MRC_TRANSPORT_PSN_BITMAP_H_
