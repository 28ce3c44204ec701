// The EVs that lead to one peer. Unless a controller lists them, they follow
// from the two addresses, so they are computed and take no memory.

#ifndef MRC_PATH_EV_SET_H_
#define MRC_PATH_EV_SET_H_

#include <algorithm>
#include <array>
#include <cassert>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "fabric/address_plan.h"
#include "wire/encapsulation.h"

namespace mrc {

// Aligned to travel in one register.
struct alignas(4) PathId {
  friend constexpr bool operator==(PathId, PathId) = default;

  PlaneId plane{};
  // Within the plane. Unless switches hash, it is the T1 that the path crosses.
  uint16_t slot = 0;
};

// The EVs of a controller's profile.
struct EvTable {
  // The same for either order of the halves.
  static constexpr uint32_t KeyOf(uint32_t entropy) {
    return std::min(entropy, entropy << 16 | entropy >> 16);
  }
  size_t Index(PathId path) const {
    return path.slot * planes + path.plane.index();
  }
  [[gnu::noinline]] std::optional<PathId> Find(uint32_t entropy,
                                               PathId likely) const {
    const uint32_t key = KeyOf(entropy);
    if (keys[Index(likely)] == key) return likely;
    const auto found = by_key.find(key);
    if (found == by_key.end()) return std::nullopt;
    return found->second;
  }

  fabric::EntropyMode mode{};
  int planes = 0;
  int slots = 0;
  std::vector<wire::Ev> evs;   // By Index.
  std::vector<uint32_t> keys;  // Of their echoes. Several may be equal.
  absl::flat_hash_map<uint32_t, PathId> by_key;
};

// A computed EV's UDP port and flow label are equal, so its echo reads the same
// whichever half a responder puts first.
class EvSet {
 public:
  EvSet(const fabric::AddressPlan& plan, fabric::EntropyMode mode,
        const IpAddress& self, const IpAddress& peer,
        std::shared_ptr<const EvTable> table = nullptr)
      : table_(std::move(table)), mode_(mode), planes_(plan.planes) {
    fabric::Route route =
        plan.RouteBetween(plan.HostOf(self), plan.HostOf(peer), PlaneId(0), 0);
    slots_ =
        mode == fabric::EntropyMode::kSrv6 && route.t1 == fabric::Route::kNoT1
            ? 1
            : plan.t1_per_plane;
    const IpAddress first = plan.Usids(route);
    route.plane = PlaneId(1);
    const IpAddress second = plan.Usids(route);
    for (size_t half = 0; half < 2; ++half) {
      first_[half] = wire::Load64(&first.bytes[8 * half]);
      per_plane_[half] = wire::Load64(&second.bytes[8 * half]) - first_[half];
    }
  }

  int planes() const { return planes_; }
  int slots() const { return table_ ? table_->slots : slots_; }
  // Null if the EVs are computed.
  const EvTable* table() const { return table_.get(); }
  // Whether `table` has the mode and shape of the present one.
  bool Fits(const EvTable* table) const {
    if (table == nullptr || table_ == nullptr) return table == table_.get();
    return table->mode == table_->mode && table->slots == table_->slots;
  }
  void Replace(std::shared_ptr<const EvTable> table) {
    assert(Fits(table.get()));
    table_ = std::move(table);
  }

  wire::Ev At(PathId path) const {
    if (table_) [[unlikely]] {
      return table_->evs[table_->Index(path)];
    }
    if (mode_ == fabric::EntropyMode::kSrv6) return Srv6At(path);
    const uint16_t label = Label(mode_, path);
    return {.plane = path.plane, .udp_port = label, .flow_label = label};
  }
  // At, for SRv6 with no table.
  wire::Ev Srv6At(PathId path) const {
    const uint16_t label = Label(fabric::EntropyMode::kSrv6, path);
    wire::Ev ev{.plane = path.plane, .udp_port = label, .flow_label = label};
    const uint64_t plane = path.plane.index();
    wire::Store64(&ev.usids.bytes[0],
                  first_[0] + plane * per_plane_[0] + path.slot);
    wire::Store64(&ev.usids.bytes[8], first_[1] + plane * per_plane_[1]);
    return ev;
  }

  // The path whose entropy a reply echoes. Over IPv4 one half is zero. Of
  // several with that entropy, `likely` is preferred.
  std::optional<PathId> Find(uint32_t entropy, PathId likely = {}) const {
    if (table_) [[unlikely]] {
      return table_->Find(entropy, likely);
    }
    const auto label = static_cast<uint16_t>(entropy | entropy >> 16);
    const PathId path{PlaneIn(label), SlotIn(label)};
    if (path.plane.index() >= planes() || path.slot >= slots_ ||
        Label(mode_, path) != label) {
      return std::nullopt;
    }
    return path;
  }

  // The way back for a request that came on `plane` from `udp_port`: the same
  // path reversed if the sender labels paths as we do, and any path of that
  // plane if not.
  PathId Reverse(PlaneId plane, uint16_t udp_port) const {
    const int slot = SlotIn(udp_port);
    return {plane,
            static_cast<uint16_t>(slot < slots() ? slot : slot % slots())};
  }

  static constexpr PlaneId PlaneIn(uint16_t label) {
    return PlaneId(label & 15);
  }

 private:
  static constexpr int kUplinkShift = 16 - fabric::AddressPlan::kUplinkBits;
  static constexpr uint16_t kSlotMask = 0x3FF;

  // Structured EVs start with the uplink. The others stay among the dynamic
  // ports. None is zero.
  static uint16_t Label(fabric::EntropyMode mode, PathId path) {
    return static_cast<uint16_t>(
        path.plane.index() | (mode == fabric::EntropyMode::kStructured
                                  ? path.slot << kUplinkShift | 0x30
                                  : (path.slot ^ Flip(mode)) << 4 | 0xC000));
  }
  uint16_t SlotIn(uint16_t label) const {
    return mode_ == fabric::EntropyMode::kStructured
               ? label >> kUplinkShift
               : ((label >> 4) & kSlotMask) ^ Flip(mode_);
  }
  // Plain UDP counts down from the top, where Linux hands out no ports, so that
  // sockets can be bound to its labels.
  static uint16_t Flip(fabric::EntropyMode mode) {
    return mode == fabric::EntropyMode::kUdp ? kSlotMask : 0;
  }

  std::shared_ptr<const EvTable> table_;
  fabric::EntropyMode mode_;
  int planes_;
  int slots_;
  // The halves of the first path's uSID container, and what each plane adds.
  // The T1's index ends the first half.
  std::array<uint64_t, 2> first_;
  std::array<uint64_t, 2> per_plane_;
};

}  // namespace mrc

#endif  // MRC_PATH_EV_SET_H_
