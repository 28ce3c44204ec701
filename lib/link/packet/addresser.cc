#include "link/packet/addresser.h"

#include <algorithm>
#include <utility>

#include "base/make_room.h"
#include "link/kernel/frame_addresses.h"
#include "link/packet/packet_socket.h"
#include "link/seal.h"

namespace mrc::packet {
namespace {

constexpr size_t kMaxWaiting = 1024;

}  // namespace

void Addresser::SetNetwork(std::shared_ptr<const kernel::Network> network) {
  network_ = std::move(network);
  cache_.clear();
  twins_ = {};
  has_twin_planes_ = false;
  const std::vector<kernel::Interface>& planes = network_->planes;
  for (size_t one = 0; one < planes.size(); ++one) {
    for (size_t other = 0; other < planes.size(); ++other) {
      if (!kernel::AreTwins(planes[one], planes[other], 0)) continue;
      twins_[one].insert(PlaneId(static_cast<int>(other)));
      has_twin_planes_ = true;
    }
  }
}

Addresser::Route& Addresser::RouteTo(const IpAddress& peer) {
  const auto [found, is_new] = MakeRoom(cache_).try_emplace(peer);
  if (is_new) found->second.on_this_host = network_->host.contains(peer);
  return found->second;
}

const NextHops& Addresser::HopsOf(Route& route, const IpAddress& peer) {
  if (route.hops) [[likely]] {
    return *route.hops;
  }
  NextHops& hops = route.hops.emplace(table_->Lookup(peer));
  const auto learned = learned_.find(peer);
  if (learned == learned_.end()) return hops;
  for (const PlaneId plane : hops.on_link) {
    const Learned& one = learned->second[plane.index()];
    std::optional<MacAddress>& mac = hops.macs[plane.index()];
    if (one.mac && one.instead_of == mac) mac = one.mac;
  }
  return hops;
}

void Addresser::Learn(const Sighting& sighting) {
  const auto learned = learned_.find(sighting.peer);
  if (table_ == nullptr || learned == learned_.end() ||
      network_->host.contains(sighting.peer)) {
    return;
  }
  const NextHops kernels = table_->Lookup(sighting.peer);
  const size_t plane = sighting.sent_on.index();
  const std::optional<MacAddress>& resolved = kernels.macs[plane];
  const bool one_ethernet =
      sighting.sent_on == sighting.came_on ||
      twins_[plane].contains(sighting.came_on) ||
      (resolved && resolved == kernels.macs[sighting.came_on.index()]);
  if (!one_ethernet || !kernels.on_link.contains(sighting.sent_on)) return;
  learned->second[plane] = {sighting.mac, resolved};
  RouteTo(sighting.peer).hops.reset();
}

PlaneSet Addresser::RepeatedPlanes(const IpAddress& peer) {
  if (table_ == nullptr || !has_twin_planes_) return {};
  Route& route = RouteTo(peer);
  if (route.on_this_host) return {};
  const NextHops& hops = HopsOf(route, peer);
  PlaneSet repeated;
  for (const PlaneId plane : PlaneSet::FirstN(kMaxPlanes) - hops.on_link) {
    const std::optional<MacAddress>& router = hops.macs[plane.index()];
    for (const PlaneId earlier :
         twins_[plane.index()] & PlaneSet::FirstN(plane.index())) {
      if (router && router == hops.macs[earlier.index()] &&
          network_->planes[earlier.index()].carrier) {
        repeated.insert(plane);
      }
    }
  }
  return repeated;
}

std::optional<int> Addresser::Address(wire::TxFrame& frame, Instant now) {
  const IpAddress peer = kernel::DestinationOf(frame);
  Route* const route = table_ != nullptr ? &RouteTo(peer) : nullptr;
  if ((peer == kernel::SourceOf(frame) ||
       (route != nullptr && route->on_this_host)) &&
      frame.dest_qpn().low16() != Qpn::kLoopIndex) {
    std::ranges::copy(LoopbackMac(frame.plane), frame.header);
    return kLoopbackIndex;
  }
  const kernel::Interface& port = network_->planes[frame.plane.index()];
  const int interface = port.index;
  if (port.mac) std::ranges::copy(*port.mac, frame.header + sizeof(MacAddress));
  if (route == nullptr) return interface;

  const NextHops& hops = HopsOf(*route, peer);
  if (const std::optional<MacAddress>& mac = hops.macs[frame.plane.index()]) {
    std::ranges::copy(*mac, frame.header);
    return interface;
  }
  if (now < hops.expected_by && waiting_.size() < kMaxWaiting) {
    std::vector<uint8_t> bytes(frame.size());
    const wire::TxFrame sealed = Seal(frame, std::nullopt, bytes.data());
    waiting_.push_back({sealed, std::move(bytes)});
    stale_at_ = std::min(stale_at_, hops.expected_by);
  } else {
    ++drops_;
  }
  return std::nullopt;
}

void Addresser::Refresh(
    Instant now, absl::FunctionRef<void(const wire::TxFrame&, int)> send) {
  version_ = table_->version();
  // Looking a peer up again tells the table that it is still in use.
  stale_at_ = now + NextHopTable::kLifetime / 4;
  cache_.clear();
  for (Waiting& one : std::exchange(waiting_, {})) {
    if (const auto interface = Address(one.frame, now))
      send(one.frame, *interface);
  }
}

}  // namespace mrc::packet
