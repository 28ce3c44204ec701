// What an engine is given.

#ifndef MRC_ENGINE_OPTIONS_H_
#define MRC_ENGINE_OPTIONS_H_

#include <cstdint>
#include <functional>

#include "base/access_guard.h"
#include "base/log.h"
#include "engine/link.h"
#include "engine/peer_ports.h"
#include "memory/placement.h"
#include "policy/path_event.h"
#include "transport/settings.h"

namespace mrc {

// What the pointers refer to must outlive the engine.
struct EngineOptions {
  int qpn_block() const { return info.first_block + index; }

  TransportSettings settings{};
  LinkInfo info{};
  Link* link = nullptr;
  const Clock* clock = nullptr;
  PeerPorts* peer_ports = nullptr;  // Shared by the engines of a device.
  LatePlacer* placer = nullptr;     // Needed only for late regions.
  AccessGuard* guard = nullptr;     // Without one, a fault is not caught.
  int index = 0;                    // Within the device.
  uint64_t seed = 0;
  // How many early packets the QPs that place in order may hold together.
  size_t max_held_packets = 4096;
  Logger logger{};
  std::function<void(PlaneSet)> on_carrier{};
  std::function<void()> on_network_change{};  // See LinkState.
  std::function<void(const control::PathEvent&)> on_path_event{};
};

}  // namespace mrc

#endif  // MRC_ENGINE_OPTIONS_H_
