#include "lab/topology.h"

#include "absl/strings/str_cat.h"
#include "wire/bytes.h"

namespace mrc::lab {
namespace {

using fabric::Part;
using fabric::Usid;

constexpr int kLinksOfT0 = 1 + kPlan.t1_per_plane;

int IndexAtT0(const Link& link) {
  const int t0 = link.t0 * kPlan.planes + link.plane.index();
  return kFirstIndex + 2 * (t0 * kLinksOfT0 + link.t1 - kNone);
}

std::string NameOf(Usid part, const Link& link) {
  if (part.role == Usid::Role::kPort) return HostName(link.t0);
  return part.role == Usid::Role::kT0 ? Part{.t0 = part.index}.Name()
                                      : Part{.t1 = part.index}.Name();
}

// A switch's ports share a group, so that one command reaches them all.
End SwitchEnd(const Link& link, Usid own, Usid other, int index) {
  End end{
      absl::StrCat(PlaneInterface(link.plane), "-", NameOf(own, link), "-",
                   NameOf(other, link)),
      index,
      1000 * static_cast<int>(own.role) + 100 * link.plane.index() + own.index,
      {0x02, 'S'}};
  wire::Store32(&end.mac[2], index);
  return end;
}

}  // namespace

std::string HostName(int host) { return Part{.host = host}.Name(); }

std::string PlaneInterface(PlaneId plane) {
  return absl::StrCat("p", plane.index());
}

IpAddress HostAddress(int host) {
  IpAddress address{{0xFD}};
  wire::Store32(&address.bytes[12], 0x10000 | host);
  return address;
}

IpAddress ManagementAddress(int host) {
  const uint8_t bytes[] = {10, 99, 0, static_cast<uint8_t>(100 + host)};
  return IpAddress::FromV4(bytes);
}

std::string Link::Name() const {
  return to_host() ? Part{.plane = plane.index(), .host = t0}.Name()
                   : Part{plane.index(), t0, t1}.Name();
}

bool Link::IsPartOf(const fabric::Part& target) const {
  static_assert(kNone == fabric::Route::kNoT1);
  const int host = to_host() ? t0 : kNone;
  return target.IsOn({plane, host, t0, t1, t0, host});
}

Usid Link::FarUsid() const {
  return to_host() ? Usid{Usid::Role::kPort, plane, 0}
                   : Usid{Usid::Role::kT1, plane, t1};
}

End Link::AtT0() const {
  return SwitchEnd(*this, T0Usid(), FarUsid(), IndexAtT0(*this));
}

End Link::FarEnd() const {
  const int index = IndexAtT0(*this) + 1;
  if (!to_host()) return SwitchEnd(*this, FarUsid(), T0Usid(), index);
  return {PlaneInterface(plane), index, 0, fabric::HostMac(t0, plane)};
}

std::vector<Link> LinksOf(int host) {
  std::vector<Link> links;
  for (const PlaneId plane : PlaneSet::FirstN(kPlan.planes)) {
    for (int t1 = kNone; t1 < kPlan.t1_per_plane; ++t1) {
      links.push_back({plane, host, t1});
    }
  }
  return links;
}

int EndOfIndexes(int hosts) { return IndexAtT0({PlaneId(0), hosts}); }

}  // namespace mrc::lab
