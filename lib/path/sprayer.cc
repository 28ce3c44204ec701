#include "path/sprayer.h"

#include <numeric>

namespace mrc {

Sprayer::Sprayer(int planes, int slots, uint64_t seed)
    : slots_(static_cast<uint16_t>(slots)),
      planes_(static_cast<uint8_t>(planes)),
      random_(seed) {
  for (int i = 0; i < planes; ++i) {
    order_[i] = PlaneId(i);
    Cursor& cursor = cursors_[i];
    cursor.slot = static_cast<uint16_t>(random_.Below(slots_));
    do {
      cursor.stride = static_cast<uint16_t>(1 + random_.Below(slots_));
    } while (std::gcd(cursor.stride, slots_) != 1);
  }
  drawn_ = Draw();
}

PathId Sprayer::FirstInUse(const PathHealth& health, PathId path) {
  for (int tried = 1; !health.path(path).in_use(); ++tried) {
    // One more step, or whole laps would always end on the same path.
    if (tried == slots_) return NextAllowed(health, path.plane);
    path = NextOn(path.plane);
  }
  return path;
}

PathId Sprayer::PassOver(PathHealth& health, PathId path) {
  path = FirstInUse(health, path);
  while (health.TakeSkip(path)) path = NextInUse(health, path.plane);
  return path;
}

}  // namespace mrc
