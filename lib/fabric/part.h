// A plane, switch or link of the fabric, and its one name.

#ifndef MRC_FABRIC_PART_H_
#define MRC_FABRIC_PART_H_

#include <optional>
#include <string>
#include <tuple>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "fabric/address_plan.h"

namespace mrc::fabric {

// An empty field matches anything, so `all` has none, and a link between
// switches has both `t0` and `t1`.
struct Part {
  static constexpr char kExamples[] =
      "all, plane3, plane3/t0.1, plane3/t1.7, plane3/t0.1-t1.7 or plane3/host1";
  friend bool operator==(const Part& a, const Part& b) {
    // A host has one link in each plane, whether or not its T0 is named.
    return std::tie(a.plane, a.t1, a.host) == std::tie(b.plane, b.t1, b.host) &&
           (a.host || a.t0 == b.t0);
  }

  // Also takes any case, a link's ends in either order, and the names of the
  // lab's interfaces: p3-t1.7-t0.1.
  static std::optional<Part> Parse(absl::string_view text);
  // Without a plane, it is the name within one: t1.7, or host1.
  std::string Name() const;

  bool IsOn(const Route& route) const;
  // Refuses one that the fabric does not have. By default that has all the
  // hosts that the plan can number.
  absl::Status Check(const AddressPlan& plan,
                     std::optional<int> host_count = {}) const;

  std::optional<int> plane{};
  std::optional<int> t0{};
  std::optional<int> t1{};
  std::optional<int> host{};
};

}  // namespace mrc::fabric

#endif  // MRC_FABRIC_PART_H_
