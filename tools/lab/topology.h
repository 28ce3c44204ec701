// The parts of the lab's fabric, and their names and numbers.

#ifndef MRC_LAB_TOPOLOGY_H_
#define MRC_LAB_TOPOLOGY_H_

#include <string>
#include <vector>

#include "base/address.h"
#include "fabric/address_plan.h"
#include "fabric/fault.h"
#include "lab/switch_tables.h"

namespace mrc::lab {

// The library's default, so host N is alone under T0 number N.
inline constexpr fabric::AddressPlan kPlan;
static_assert(kPlan.hosts_per_t0 == 1);

// The network namespace of every switch.
inline constexpr char kFabricName[] = "fabric";

std::string HostName(int host);
std::string PlaneInterface(PlaneId plane);
// The GID.
IpAddress HostAddress(int host);
// On a network of kManagementPrefix bits.
IpAddress ManagementAddress(int host);
inline constexpr int kManagementPrefix = 24;

// One end of a veth.
struct End {
  std::string name;
  int index = 0;  // The kernel's choice if 0.
  int group = 0;
  MacAddress mac{};
};

// A link from a T0, to a T1 or to its host.
struct Link {
  bool to_host() const { return t1 == kNone; }
  // As a fault's target.
  std::string Name() const;
  bool IsPartOf(const fabric::Part& target) const;

  End AtT0() const;
  End FarEnd() const;
  fabric::Usid T0Usid() const { return {fabric::Usid::Role::kT0, plane, t0}; }
  fabric::Usid FarUsid() const;

  PlaneId plane;
  int t0 = 0;
  int t1 = kNone;
};

// The links of one host's T0s.
std::vector<Link> LinksOf(int host);

// The ends of links have indexes from here up to EndOfIndexes, which are unique
// in the whole lab.
inline constexpr int kFirstIndex = 1000;
int EndOfIndexes(int hosts);

}  // namespace mrc::lab

#endif  // MRC_LAB_TOPOLOGY_H_
