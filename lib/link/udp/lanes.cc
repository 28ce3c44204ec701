#include "link/udp/lanes.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace mrc::udp {
namespace {

using kernel::Interface;
using kernel::InterfaceAddress;

// Those from which the interface can send for `gid`, the best first.
std::vector<IpAddress> SourcesOn(const Interface& interface,
                                 const IpAddress& gid, bool gid_is_usable) {
  if (const InterfaceAddress* own = interface.Find(gid)) {
    return own->tentative ? std::vector<IpAddress>{} : std::vector{gid};
  }
  std::vector<InterfaceAddress> usable = interface.addresses;
  std::erase_if(usable, [&](const InterfaceAddress& one) {
    return one.tentative || one.address.is_v4() != gid.is_v4();
  });
  const auto rank = [&](const InterfaceAddress& one) {
    return std::tuple(one.link_local != gid.is_ipv6_link_local(), !one.routed,
                      one.temporary);
  };
  std::ranges::stable_sort(usable, {}, rank);
  // An interface without a number of its own sends from the device's.
  if (gid_is_usable &&
      (interface.loopback || usable.empty() || std::get<0>(rank(usable[0])))) {
    return {gid};
  }
  std::vector<IpAddress> sources;
  for (const InterfaceAddress& one : usable) {
    if (one.link_local != usable[0].link_local ||
        sources.size() == PlaneEnd::kMaxAddresses) {
      break;
    }
    sources.push_back(one.address);
  }
  return sources;
}

IpAddress LinkLocalOf(const Interface& interface) {
  for (const InterfaceAddress& own : interface.addresses) {
    if (own.address.is_ipv6_link_local() && !own.tentative) {
      return own.address;
    }
  }
  return {};
}

// Two addresses of one subnet if there are such, and else the best of each.
Course Join(const Interface& interface, const PlaneEnd& own,
            const PlaneEnd& theirs) {
  for (const IpAddress& from : own.addresses) {
    const InterfaceAddress* subnet = interface.Find(from);
    for (const IpAddress& to : theirs.addresses) {
      if (subnet != nullptr && subnet->Covers(to)) {
        return {from, to, interface.index};
      }
    }
  }
  return {own.addresses[0], theirs.addresses[0], interface.index};
}

// The peer's end of our plane. If no plane is up at both ends, it is any that
// the peer has left.
const PlaneEnd& FarEnd(size_t plane, const std::vector<PlaneEnd>& own,
                       const std::vector<PlaneEnd>& theirs) {
  const auto is_up = [](const PlaneEnd& end) { return !end.addresses.empty(); };
  const PlaneEnd& usual = theirs[plane % theirs.size()];
  for (size_t any = 0; any < own.size(); ++any) {
    if (is_up(own[any]) && is_up(theirs[any % theirs.size()])) return usual;
  }
  const auto other = std::ranges::find_if(theirs, is_up);
  return other != theirs.end() ? *other : usual;
}

}  // namespace

std::vector<PlaneEnd> OwnEnds(const kernel::Network& network,
                              const IpAddress& gid,
                              const Reception& reception) {
  const bool lend_gid = network.gids.is_fixed() && network.host.contains(gid) &&
                        !gid.is_ipv6_link_local();
  std::vector<PlaneEnd> ends;
  for (const Interface& interface : network.planes) {
    PlaneEnd& end = ends.emplace_back();
    end.nic = interface.index;
    if (!interface.carrier) continue;
    if (reception.only_at_gid) {
      end.addresses = {gid};
      continue;
    }
    end.addresses = SourcesOn(interface, gid, lend_gid);
    if (gid.is_v4() && network.planes.size() > 1 &&
        interface.mtu >= reception.ipv6_mtu) {
      end.link_local = LinkLocalOf(interface);
    }
  }
  return ends;
}

void Lanes::Plan(const kernel::Network& network, const IpAddress& source,
                 const IpAddress& peer, const std::vector<PlaneEnd>& own,
                 const std::vector<PlaneEnd>& theirs) {
  const std::vector<Lane> before = std::exchange(lanes_, {});
  lanes_.resize(own.size());
  const auto here = network.host.find(peer);
  on_this_host_ = here != network.host.end();
  // A peer on this host is behind no interface.
  const IpAddress& from = on_this_host_ ? peer : source;
  const auto owner = network.host.find(from);
  const bool scoped = from.is_ipv6_link_local() && owner != network.host.end();
  kernel_ = {from, peer, scoped ? owner->second : 0};

  for (size_t plane = 0; plane < own.size() && !on_this_host_; ++plane) {
    if (own[plane].addresses.empty()) continue;
    const Interface& interface = network.planes[plane];
    Lane& lane = lanes_[plane];
    lane.to_gid = Join(interface, own[plane], {.addresses = {peer}});
    if (theirs.empty()) continue;
    const PlaneEnd& far = FarEnd(plane, own, theirs);
    if (far.addresses.empty()) continue;
    lane.direct = Join(interface, own[plane], far);
    lane.nic = far.nic;
    if (own[plane].link_local != IpAddress{} && far.link_local != IpAddress{}) {
      lane.link_local = {own[plane].link_local, far.link_local,
                         interface.index};
      lane.link_local_works = !before.empty() &&
                              before[plane].link_local_works &&
                              before[plane].link_local == lane.link_local;
    }
    // ARP may be right for now, and wrong the next time that it asks.
    const InterfaceAddress* subnet = interface.Find(lane.direct->from);
    for (const Lane& other : lanes_) {
      astray_ |= AreRivals(lane, other) && subnet != nullptr &&
                 subnet->Covers(lane.direct->to) &&
                 subnet->Covers(other.direct->to);
    }
  }
  Choose();
}

void Lanes::OnLanded(Way way, uint32_t nic) {
  if (!Find(way)) return;
  if (way.kind == Way::Kind::kLinkLocal) {
    lanes_[way.plane.index()].link_local_works = true;
  } else if (way.kind == Way::Kind::kDirect) {
    Lane& lane = lanes_[way.plane.index()];
    lane.answered = true;
    lane.landed = nic;
    astray_ |= std::ranges::any_of(lanes_,
                                   [&](auto& other) { return Repeats(other); });
  }
  Choose();
}

bool Lanes::AreRivals(const Lane& a, const Lane& b) const {
  return kernel_.to.is_v4() && a.direct && b.direct && a.nic != b.nic &&
         a.direct->to != b.direct->to;
}

// Of those that reach one NIC, the one that should is kept, or else the first.
bool Lanes::Repeats(const Lane& lane) const {
  if (lane.Reaches() == 0 || lane.Reaches() == lane.nic) return false;
  return std::ranges::any_of(lanes_, [&](const Lane& other) {
    return AreRivals(lane, other) && other.Reaches() == lane.Reaches() &&
           (other.Reaches() == other.nic || &other < &lane);
  });
}

void Lanes::Choose() {
  const PlaneSet planes = PlaneSet::FirstN(static_cast<int>(lanes_.size()));
  on_trial_ = false;
  unusable_ = merged_ = {};
  for_data_.assign(lanes_.size(), kernel_);
  for (const PlaneId plane : planes) {
    const Lane& lane = lanes_[plane.index()];
    if (Repeats(lane)) merged_.insert(plane);
    if (!lane.direct || merged_.contains(plane)) unusable_.insert(plane);
    if (!lane.direct) continue;
    for_data_[plane.index()] =
        lane.link_local_works ? *lane.link_local : *lane.direct;
    const bool has_rival = std::ranges::any_of(
        lanes_, [&](const Lane& other) { return AreRivals(lane, other); });
    on_trial_ |= has_rival && !lane.link_local_works &&
                 (!lane.answered || merged_.contains(plane) ||
                  (astray_ && lane.link_local));
  }
  const PlaneSet usable = planes - unusable_;
  if (usable.empty()) unusable_ = {};
  for (const PlaneId plane : unusable_) {
    for_data_[plane.index()] = ForData(*usable.begin());
  }
}

std::optional<Course> Lanes::Find(Way way) const {
  if (way.kind == Way::Kind::kKernel) return kernel_;
  if (std::cmp_greater_equal(way.plane.index(), lanes_.size())) return {};
  const Lane& lane = lanes_[way.plane.index()];
  if (way.kind == Way::Kind::kToGid) return lane.to_gid;
  return way.kind == Way::Kind::kDirect ? lane.direct : lane.link_local;
}

// None can stand for another. The kernel may choose a plane that is dead, or
// the only route, through an interface that is no plane. A peer that has
// started again may have kept only its GID.
std::vector<Way> Lanes::Ways() const {
  std::vector<Way> ways = {{Way::Kind::kKernel}};
  for (const PlaneId plane :
       PlaneSet::FirstN(static_cast<int>(lanes_.size()))) {
    const Lane& lane = lanes_[plane.index()];
    if (lane.direct) ways.push_back({Way::Kind::kDirect, plane});
    if (lane.to_gid && lane.to_gid != lane.direct) {
      ways.push_back({Way::Kind::kToGid, plane});
    }
    if (lane.link_local && astray_) {
      ways.push_back({Way::Kind::kLinkLocal, plane});
    }
  }
  return ways;
}

Way Lanes::Back(Way way) const {
  way.plane = PlaneId(way.plane.index() % static_cast<int>(lanes_.size()));
  if (way.kind == Way::Kind::kKernel) return way;
  if (way.kind == Way::Kind::kLinkLocal && Find(way)) return way;
  for (const Way::Kind kind : {Way::Kind::kDirect, Way::Kind::kToGid}) {
    if (Find({kind, way.plane})) return {kind, way.plane};
  }
  return {Way::Kind::kKernel};
}

}  // namespace mrc::udp
