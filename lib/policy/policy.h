// What a controller has set on a device. It outlives the controller.

#ifndef MRC_POLICY_POLICY_H_
#define MRC_POLICY_POLICY_H_

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "congestion/tuning.h"
#include "fabric/fault.h"

namespace mrc::control {

inline constexpr size_t kMaxProfiles = 1024;  // Of each kind.
inline constexpr size_t kMaxEvsInProfile = 1024;
inline constexpr size_t kMaxEvs = 65536;
inline constexpr size_t kMaxFields = 16;

inline constexpr char kNsccName[] = "uet-1.0-nscc";

enum class ProfileState : uint8_t { kInit, kOffline, kOnline };

struct FormatProfile {
  static void Fields(auto& self, auto& visit) {
    visit(self.state, self.mode, self.widths);
  }

  ProfileState state = ProfileState::kInit;
  fabric::EntropyMode mode{};
  std::vector<uint8_t> widths;
};

// As a controller names an EV: before expansion. All zeros is unpopulated.
struct EvValue {
  friend auto operator<=>(const EvValue&, const EvValue&) = default;

  std::array<uint8_t, 32> bytes{};
  uint8_t port = 0;  // From 1.
};

struct EvEntry {
  EvValue value{};
  bool denied = false;
};

struct EvField {
  uint32_t width = 0;
  uint32_t init = 0;
  uint32_t min = 0;
  uint32_t max = 0;
  uint32_t mask = 0;
};

enum class EvMode : uint8_t { kAuto, kExplicit, kGenerated };

struct EvProfile {
  static void Fields(auto& self, auto& visit) {
    visit(self.state, self.mode, self.format, self.min_active,
          self.reports_good, self.reports_bad, self.slots, self.fields,
          self.evs);
  }

  ProfileState state = ProfileState::kInit;
  EvMode mode = EvMode::kAuto;
  uint64_t format = 0;
  uint32_t min_active = 0;
  bool reports_good = false;
  bool reports_bad = false;
  // The most EVs that one port can have. It is fixed while online.
  uint32_t slots = 0;
  std::vector<EvField> fields;
  std::vector<EvEntry> evs;
};

struct CcProfile {
  ProfileState state = ProfileState::kInit;
  CongestionTuning tuning{};
};

// Closes the paths that cross `target`, to one peer or to all.
struct Denial {
  fabric::Part target{};
  std::optional<IpAddress> peer{};
  // `mrc_ctl map` made it, and so may lift it.
  bool by_map = false;
};

// A profile that is in no map is in the state kInit.
struct Policy {
  static void Fields(auto& self, auto& visit) {
    visit(self.disabled_ports, self.denials, self.formats, self.ev_profiles,
          self.cc_profiles);
  }

  PlaneSet disabled_ports{};
  std::vector<Denial> denials;
  std::map<uint64_t, FormatProfile> formats;
  std::map<uint64_t, EvProfile> ev_profiles;
  std::map<uint64_t, CcProfile> cc_profiles;
};

// Of two profiles with one id, that of `policy` stays.
inline void AddBeneath(Policy& policy, Policy lower) {
  for (const PlaneId port : lower.disabled_ports)
    policy.disabled_ports.insert(port);
  policy.denials.insert(policy.denials.end(), lower.denials.begin(),
                        lower.denials.end());
  policy.formats.merge(lower.formats);
  policy.ev_profiles.merge(lower.ev_profiles);
  policy.cc_profiles.merge(lower.cc_profiles);
}

}  // namespace mrc::control

#endif  // MRC_POLICY_POLICY_H_
