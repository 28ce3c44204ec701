// Frames that wait for their contact's first hello.

#ifndef MRC_LINK_UDP_WAITING_ROOM_H_
#define MRC_LINK_UDP_WAITING_ROOM_H_

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/make_room.h"
#include "base/time.h"
#include "link/seal.h"

namespace mrc::udp {

class WaitingRoom {
 public:
  struct Guest {
    wire::TxFrame frame;
    std::vector<uint8_t> bytes;
  };

  // Copies the frame. False if there is no room for it.
  bool Add(uint16_t tag, const wire::TxFrame& frame, Instant now) {
    if (size_ == kMaxFrames) return false;
    Party& party = MakeRoom(parties_)[tag];
    if (party.guests.size() == kMaxForEach) return false;
    if (party.guests.empty()) party.expires = now + kPatience;
    next_expiry_ = std::min(next_expiry_, party.expires);
    std::vector<uint8_t> bytes(frame.size());
    const wire::TxFrame sealed = Seal(frame, std::nullopt, bytes.data());
    party.guests.push_back({sealed, std::move(bytes)});
    ++size_;
    return true;
  }

  std::vector<Guest> Take(uint16_t tag) {
    auto party = parties_.extract(tag);
    if (party.empty()) return {};
    size_ -= party.mapped().guests.size();
    return std::move(party.mapped().guests);
  }

  Instant next_expiry() const { return next_expiry_; }
  // Returns how many it has dropped.
  size_t Expire(Instant now) {
    const size_t before = size_;
    next_expiry_ = kNever;
    absl::erase_if(parties_, [&](const auto& entry) {
      const Party& party = entry.second;
      if (party.expires > now) {
        next_expiry_ = std::min(next_expiry_, party.expires);
        return false;
      }
      size_ -= party.guests.size();
      return true;
    });
    return before - size_;
  }

 private:
  // A QP's usual window.
  static constexpr size_t kMaxForEach = 1024;
  static constexpr size_t kMaxFrames = 8 * kMaxForEach;
  // Longer than the longest round trip that the transport is made for.
  static constexpr Duration kPatience = 250ms;

  struct Party {
    std::vector<Guest> guests;
    Instant expires;
  };

  absl::flat_hash_map<uint16_t, Party> parties_;
  size_t size_ = 0;
  Instant next_expiry_ = kNever;
};

}  // namespace mrc::udp

#endif  // MRC_LINK_UDP_WAITING_ROOM_H_
