// Places payloads in host memory. The copy of a large one is put off, so that
// the next frame's CRC can do most of it.

#ifndef MRC_TRANSPORT_HOST_PLACER_H_
#define MRC_TRANSPORT_HOST_PLACER_H_

#include <cassert>
#include <cstdint>
#include <span>

#include "base/access_guard.h"
#include "base/serial.h"
#include "memory/placement.h"

namespace mrc {

class HostPlacer {
 public:
  class Owner {
   public:
    // The payload that was put off could not be written after all.
    virtual void OnUnwritable(Psn psn) = 0;

   protected:
    ~Owner() = default;
  };

  explicit HostPlacer(AccessGuard& guard) : guard_(guard) {}

  // Each returns false if the memory cannot be written.
  bool PlaceNow(uint8_t* to, std::span<const uint8_t> payload) {
    return guard_.Run(to, payload.size(),
                      [&] { Place(to, payload.data(), payload.size()); });
  }
  // `owner` and the payload must last until FinishAfter.
  bool Begin(uint8_t* to, std::span<const uint8_t> payload, Owner& owner,
             Psn psn) {
    assert(owner_ == nullptr);
    if (!PendingPlacement::PutsOff(payload.size()))
      return PlaceNow(to, payload);
    pending_.Begin(to, payload.data(), payload.size());
    target_ = {to, payload.size()};
    owner_ = &owner;
    psn_ = psn;
    return true;
  }

  // Runs `crc`, which takes the SideCopy, and ends the copy. If this returns
  // false, `crc` may not have finished, and no reply that has been built since
  // Begin may be sent.
  template <typename Crc>
  bool FinishAfter(const Crc& crc) {
    if (owner_ == nullptr) {
      crc(pending_.body());
      return true;
    }
    const bool placed = guard_.Run(target_.data(), target_.size(), [&] {
      crc(pending_.body());
      pending_.Finish();
    });
    if (!placed) [[unlikely]] {
      pending_ = {};
      owner_->OnUnwritable(psn_);
    }
    owner_ = nullptr;
    return placed;
  }

 private:
  AccessGuard& guard_;
  PendingPlacement pending_;
  std::span<uint8_t> target_;
  Owner* owner_ = nullptr;  // Null unless a copy is pending.
  Psn psn_;
};

}  // namespace mrc

#endif  // MRC_TRANSPORT_HOST_PLACER_H_
