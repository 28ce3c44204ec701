// Chooses the path for the next packet.

#ifndef MRC_PATH_SPRAYER_H_
#define MRC_PATH_SPRAYER_H_

#include <array>
#include <cassert>
#include <cstdint>
#include <optional>
#include <utility>

#include "base/random.h"
#include "path/path_health.h"

namespace mrc {

// Visits every plane once in each round, in a new random order, and steps
// through each plane's paths with a random stride, so that load is even and yet
// senders do not move in step (9.3.1).
class Sprayer {
 public:
  Sprayer(int planes, int slots, uint64_t seed);

  // The planes in `room` that are in use. If none is in use at all, any
  // reachable one is better than none.
  static PlaneSet Allowed(const PathHealth& health, PlaneSet room) {
    return room &
           (health.healthy().empty() ? health.reachable() : health.healthy());
  }

  // A path in use on one of the Allowed planes.
  std::optional<PathId> Next(PathHealth& health, PlaneSet room) {
    const PlaneSet allowed = Allowed(health, room);
    if (allowed.empty()) return std::nullopt;
    return NextAmong(health, allowed);
  }
  // The same, given those planes.
  PathId NextAmong(PathHealth& health, PlaneSet allowed) {
    assert(!allowed.empty());
    PlaneId plane = NextPlane(allowed);
    while (health.TakeSkip(plane)) plane = NextPlane(allowed);
    const PathId path = NextOn(plane);
    if (health.path(path).state == PathHealth::State::kGood) [[likely]] {
      return path;
    }
    return PassOver(health, path);
  }

  // The next path of `plane`, whatever its state.
  PathId NextOn(PlaneId plane) {
    Cursor& cursor = cursors_[plane.index()];
    const int slot = cursor.slot + cursor.stride;
    cursor.slot = static_cast<uint16_t>(slot >= slots_ ? slot - slots_ : slot);
    return {plane, cursor.slot};
  }

  // The next path of `plane` that is not denied. It must have one.
  PathId NextAllowed(const PathHealth& health, PlaneId plane) {
    PathId path = NextOn(plane);
    while (health.IsDenied(path)) path = NextOn(plane);
    return path;
  }

  // The next path of `plane` that is in use, or else NextAllowed.
  PathId NextInUse(const PathHealth& health, PlaneId plane) {
    return FirstInUse(health, NextOn(plane));
  }

 private:
  struct Cursor {
    uint16_t slot = 0;
    uint16_t stride = 0;
  };

  // The first path from `path` on that is in use and not to be skipped.
  PathId PassOver(PathHealth& health, PathId path);
  // NextInUse, of which `path` is the first try.
  PathId FirstInUse(const PathHealth& health, PathId path);

  PlaneId NextPlane(PlaneSet allowed) {
    for (;;) {
      const PlaneId plane = std::exchange(drawn_, Draw());
      if (allowed.contains(plane)) return plane;
    }
  }
  // One step of a Fisher-Yates shuffle.
  PlaneId Draw() {
    const uint32_t position = position_;
    const uint32_t other = position + random_.Below(planes_ - position);
    const PlaneId plane = std::exchange(order_[other], order_[position]);
    order_[position] = plane;
    position_ = position + 1 == planes_ ? 0 : position + 1;
    return plane;
  }

  uint16_t slots_;
  uint8_t planes_;
  uint8_t position_ = 0;  // In order_.
  PlaneId drawn_;  // One ahead, so that a packet need not wait for the draw.
  std::array<PlaneId, kMaxPlanes> order_;
  std::array<Cursor, kMaxPlanes> cursors_;
  Random random_;
};

}  // namespace mrc

#endif  // MRC_PATH_SPRAYER_H_
