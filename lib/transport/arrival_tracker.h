// Which PSNs have reached the responder, and which a SACK has yet to report
// (7.5).

#ifndef MRC_TRANSPORT_ARRIVAL_TRACKER_H_
#define MRC_TRANSPORT_ARRIVAL_TRACKER_H_

#include <algorithm>
#include <bit>
#include <cassert>
#include <cstdint>
#include <optional>

#include "transport/psn_bitmap.h"

namespace mrc {

class ArrivalTracker {
 public:
  enum class Class : uint8_t { kNew, kDuplicate, kOutside };

  ArrivalTracker(Psn first_psn, int window)
      : window_(window), cack_(first_psn - 1), highest_(cack_) {}

  Psn cack() const { return cack_; }
  Psn highest() const { return highest_; }

  // 6.3.1.
  Class Classify(Psn psn) const {
    constexpr int32_t kOpposite = -(1 << 23);
    const int32_t ahead = psn - (cack_ + 1);
    if (ahead >= window_ || ahead == kOpposite) return Class::kOutside;
    return ahead < 0 || arrived_.Test(psn) ? Class::kDuplicate : Class::kNew;
  }

  // Returns whether cack() has now passed a packet that
  // asked for an acknowledgement.
  bool Record(Psn psn, uint32_t nominal_size, bool ack_request) {
    assert(Classify(psn) == Class::kNew);
    bytes_ += nominal_size;
    highest_ = std::max(highest_, psn);
    if (psn != cack_ + 1) {
      arrived_.Set(psn);
      unreported_.Set(psn);
      if (ack_request) asked_.Set(psn);
      ++out_of_order_;
      return false;
    }
    for (++cack_; out_of_order_ != 0 && arrived_.Take(cack_ + 1);
         --out_of_order_) {
      ++cack_;
      unreported_.Take(cack_);
      ack_request |= asked_.Take(cack_);
    }
    return ack_request;
  }

  // lowest_unsacked_psn.
  std::optional<Psn> LowestUnreported() const {
    for (Psn from = cack_ + 1; from <= highest_; from = from + 64) {
      if (const uint64_t bits = unreported_.Read64(from); bits != 0) {
        return from + std::countr_zero(bits);
      }
    }
    return std::nullopt;
  }

  // Fills in a SACK's account of arrivals. The bitmap starts at the lowest that
  // is unreported, or else ends at the highest, so that SACKs overlap and the
  // loss of one hides nothing. `from_start` shows the oldest holes instead.
  void Report(bool from_start, wire::Sack& sack) {
    const Psn latest =
        std::max(highest_ - (wire::Sack::kBitmapBits - 1), cack_);
    const Psn start =
        from_start ? cack_
                   : std::min(LowestUnreported().value_or(latest), latest);
    sack.cack_psn = cack_;
    sack.bitmap_offset = static_cast<int16_t>(start - cack_);
    sack.bitmap = arrived_.Read64(start) | (start == cack_ ? 1 : 0);
    sack.ooo_count = out_of_order_;
    sack.received_bytes =
        ByteUnits(static_cast<uint32_t>((bytes_ + 255) / 256));
    // cack's bit belongs to the PSN at the far end of the window.
    const bool far_end = unreported_.Test(cack_);
    unreported_.Clear64(start);
    if (far_end && start == cack_) unreported_.Set(cack_);
  }

 private:
  const int window_;
  Psn cack_;
  Psn highest_;  // max_rcv_psn.
  uint16_t out_of_order_ = 0;
  uint64_t bytes_ = 0;
  // All three are clear up to cack_.
  PsnBitmap arrived_;
  PsnBitmap unreported_;
  PsnBitmap asked_;
};

}  // namespace mrc

#endif  // MRC_TRANSPORT_ARRIVAL_TRACKER_H_
