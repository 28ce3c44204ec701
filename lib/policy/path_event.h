// A path or a plane has gone bad, or come back.

#ifndef MRC_POLICY_PATH_EVENT_H_
#define MRC_POLICY_PATH_EVENT_H_

#include <cstdint>
#include <optional>

#include "base/address.h"
#include "path/path_report.h"
#include "policy/policy.h"

namespace mrc::control {

struct PathEvent {
  int64_t unix_time_ns = 0;
  int pid = 0;
  IpAddress source{};
  IpAddress peer{};
  PlaneId plane{};
  std::optional<uint16_t> slot{};  // None for a whole plane.
  PathState state{};               // kGood, kAssumedBad or kDown.
  // It changed only with its plane, which has an event of its own.
  bool follows_plane = false;
  // Set if the event mask of the path's profile selects this.
  std::optional<uint64_t> ev_profile{};
  EvValue ev{};
};

}  // namespace mrc::control

#endif  // MRC_POLICY_PATH_EVENT_H_
