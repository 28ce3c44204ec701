// How addresses and uSIDs map onto a two-tier fabric of several planes.

#ifndef MRC_FABRIC_ADDRESS_PLAN_H_
#define MRC_FABRIC_ADDRESS_PLAN_H_

#include <cstdint>

#include "base/address.h"
#include "base/ids.h"
#include "wire/bytes.h"

namespace mrc::fabric {

// Where a packet's entropy goes (Table 7-2).
enum class EntropyMode : uint8_t { kSrv6, kStructured, kUdp };

// One micro-segment: 2 bits of role, 4 of plane and 10 of index.
struct Usid {
  enum class Role : uint8_t { kEnd = 0, kT0 = 1, kT1 = 2, kPort = 3 };
  static constexpr int kMaxIndex = 1023;

  static constexpr Usid Unpack(uint16_t bits) {
    return {Role{static_cast<uint8_t>(bits >> 14)}, PlaneId((bits >> 10) & 15),
            bits & kMaxIndex};
  }
  constexpr uint16_t Pack() const {
    return static_cast<uint16_t>(static_cast<int>(role) << 14 |
                                 plane.index() << 10 | (index & kMaxIndex));
  }

  Role role;
  PlaneId plane;
  int index;
};

// The way of one frame through the fabric.
struct Route {
  // Between two hosts of one T0.
  static constexpr int kNoT1 = -1;

  PlaneId plane{};
  int source_host = 0;
  int source_t0 = 0;
  int t1 = kNoT1;
  int dest_t0 = 0;
  int dest_host = 0;
};

struct AddressPlan {
  // F3216: a 32-bit locator block, then 16-bit uSIDs.
  static constexpr int kLocatorSize = 4;
  // A structured EV picks the T0's uplink with this many of its top bits.
  static constexpr int kUplinkBits = 10;

  // The low `host_bits` of an address are the host's number.
  int HostOf(const IpAddress& address) const {
    return static_cast<int>(wire::Load32(&address.bytes[12]) &
                            ((uint32_t{1} << host_bits) - 1));
  }
  int T0Of(int host) const { return host / hosts_per_t0; }

  // `t1` is ignored if the two hosts share their T0.
  Route RouteBetween(int source, int dest, PlaneId plane, int t1) const {
    const int from = T0Of(source);
    const int to = T0Of(dest);
    return {plane, source, from, from == to ? Route::kNoT1 : t1, to, dest};
  }

  // The uSID container that steers a packet along `route`: source T0, T1,
  // destination T0, last-hop port.
  IpAddress Usids(const Route& route) const;

  int planes = 8;
  int t1_per_plane = 32;
  int hosts_per_t0 = 1;
  int host_bits = 10;
  uint32_t locator = 0xFCBBBB00;
};

// A locally administered address for one port of an emulated host.
MacAddress HostMac(int host, PlaneId plane);
void StoreHostMac(uint8_t* at, int host, PlaneId plane);
// The inverse of HostMac, for the six bytes at `mac`.
int HostOfMac(const uint8_t* mac);

inline IpAddress AddressPlan::Usids(const Route& route) const {
  const auto usid = [&](Usid::Role role, int index) {
    return uint64_t{Usid{role, route.plane, index}.Pack()};
  };
  const uint64_t port =
      usid(Usid::Role::kPort, route.dest_host - route.dest_t0 * hosts_per_t0);
  const bool direct = route.t1 == Route::kNoT1;
  IpAddress container;
  wire::Store64(&container.bytes[0],
                uint64_t{locator} << 32 |
                    usid(Usid::Role::kT0, route.source_t0) << 16 |
                    (direct ? port : usid(Usid::Role::kT1, route.t1)));
  wire::Store64(
      &container.bytes[8],
      direct ? 0 : usid(Usid::Role::kT0, route.dest_t0) << 48 | port << 32);
  return container;
}

inline void StoreHostMac(uint8_t* at, int host, PlaneId plane) {
  wire::Store16(at, 0x02 << 8 | 'M');
  wire::Store32(at + 2, static_cast<uint32_t>(plane.index() << 24 | host));
}

inline MacAddress HostMac(int host, PlaneId plane) {
  MacAddress mac;
  StoreHostMac(mac.data(), host, plane);
  return mac;
}

inline int HostOfMac(const uint8_t* mac) {
  return static_cast<int>(wire::Load32(mac + 2) & 0xFFFFFF);
}

}  // namespace mrc::fabric

#endif  // MRC_FABRIC_ADDRESS_PLAN_H_
