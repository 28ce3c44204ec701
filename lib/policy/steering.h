// A policy in the form that engines apply.

#ifndef MRC_POLICY_STEERING_H_
#define MRC_POLICY_STEERING_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "path/ev_set.h"
#include "policy/policy.h"
#include "transport/settings.h"

namespace mrc::control {

// An EV profile that is online.
struct EvPlan {
  // Null if the profile has no EV there.
  const EvEntry* At(PathId path) const {
    const size_t index = path.slot * planes + path.plane.index();
    return index < entries.size() && entries[index].value.port != 0
               ? &entries[index]
               : nullptr;
  }

  int planes = 0;
  std::vector<EvEntry> entries;
  std::shared_ptr<const EvTable> table;  // Null in auto mode.
  uint32_t min_active = 0;
  bool reports_good = false;
  bool reports_bad = false;
};

class Steering {
 public:
  // `policy` must have been through DropUnfit with these settings.
  Steering(const Policy& policy, const TransportSettings& settings,
           const IpAddress& self);

  PlaneSet disabled_ports() const { return disabled_ports_; }
  // Those, and the ports that every path from is denied. Peers are told that
  // they are down.
  PlaneSet closed_ports() const { return closed_ports_; }

  // Null unless it is online.
  std::shared_ptr<const EvPlan> FindEvPlan(uint64_t id) const;
  const CongestionTuning* FindTuning(uint64_t id) const;

  // Whether a denial closes that path of `evs`, which lead to `peer`.
  bool Denies(const IpAddress& peer, const EvSet& evs, PathId path) const;

 private:
  fabric::AddressPlan plan_;
  fabric::EntropyMode mode_;
  int host_;
  PlaneSet disabled_ports_;
  PlaneSet closed_ports_;
  std::vector<Denial> denials_;
  std::map<uint64_t, std::shared_ptr<const EvPlan>> ev_plans_;
  std::map<uint64_t, CongestionTuning> tunings_;
};

}  // namespace mrc::control

#endif  // MRC_POLICY_STEERING_H_
