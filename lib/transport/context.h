// What an engine lends to its QPs and peers.

#ifndef MRC_TRANSPORT_CONTEXT_H_
#define MRC_TRANSPORT_CONTEXT_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <functional>

#include "base/log.h"
#include "base/pool.h"
#include "congestion/nscc.h"
#include "memory/late_reader.h"
#include "memory/placement.h"
#include "memory/region.h"
#include "transport/frame_batch.h"
#include "transport/held_pool.h"
#include "transport/host_placer.h"
#include "transport/packet_window.h"
#include "transport/settings.h"
#include "transport/work.h"
#include "wire/encapsulation.h"

namespace mrc {

struct TransportContext {
  TransportContext(FrameSink& sink, const TransportSettings& settings,
                   size_t max_held_packets, AccessGuard& guard)
      : settings(settings),
        guard(guard),
        host_placer(guard),
        frames(sink),
        held_pool(max_held_packets) {}

  // Uses up one frame of a port's room.
  void TakeRoom(PlaneId plane) {
    if (--room[plane.index()] == 0) ports_with_room.erase(plane);
  }

  // How many packets of at most `mtu` to send in a row on one path.
  int BurstOf(uint32_t mtu) const {
    constexpr uint32_t kOverhead = 48;  // From the BTH to the ICRC.
    return std::clamp<int>(static_cast<int>(burst_bytes / (mtu + kOverhead)), 1,
                           FrameBatch::kCapacity);
  }

  const TransportSettings settings;
  AccessGuard& guard;  // For every touch of a region in host memory.
  IpAddress address;
  std::array<wire::PortAddresses, kMaxPlanes> ports;
  Nscc::Config congestion;
  Logger logger;
  RegionTable regions;
  LatePlacer* placer = nullptr;
  LateReader* reader = nullptr;  // Null until a region is on a GPU.
  uint32_t burst_bytes = 0;      // As in LinkInfo.
  std::function<bool(const IpAddress&, Qpn)> has_ended;  // As in Link.

  // Brought up to date by the engine, once for each batch.
  Instant now;
  Instant received_at;  // Where service time starts.
  std::array<uint16_t, kMaxPlanes> room{};
  PlaneSet ports_with_room;  // Only while data is being sent.
  float receive_backlog = 0;
  uint64_t externals_released = 0;

  // The engine finishes it before the next packet, and before any frame leaves.
  HostPlacer host_placer;
  FrameBatch frames;
  uint64_t externals_sent = 0;
  Pool<PacketWindow::Chunk> record_pool;
  HeldPool held_pool;
};

}  // namespace mrc

#endif  // MRC_TRANSPORT_CONTEXT_H_
