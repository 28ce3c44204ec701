#include "policy/steering.h"

#include <algorithm>

#include "policy/ev_values.h"

namespace mrc::control {
namespace {

using fabric::EntropyMode;

std::vector<EvEntry> ByPath(const EvProfile& profile, int planes) {
  std::vector<EvEntry> entries(size_t{profile.slots} * planes);
  const std::vector<size_t> indexes = PathIndexes(profile, planes);
  for (size_t i = 0; i < indexes.size(); ++i)
    entries[indexes[i]] = profile.evs[i];
  return entries;
}

std::shared_ptr<const EvTable> TableOf(const EvPlan& plan,
                                       const EvProfile& profile,
                                       const FormatProfile& format,
                                       const TransportSettings& settings,
                                       bool ipv4) {
  auto table = std::make_shared<EvTable>();
  table->mode = format.mode;
  table->planes = plan.planes;
  table->slots = static_cast<int>(profile.slots);
  for (size_t i = 0; i < plan.entries.size(); ++i) {
    const PathId path{PlaneId(static_cast<int>(i) % plan.planes),
                      static_cast<uint16_t>(i / plan.planes)};
    const EvValue expanded =
        Expand(plan.entries[i].value, profile.fields, format.widths);
    const wire::Ev& ev =
        table->evs.emplace_back(ToWire(expanded, format.mode, path, settings));
    const uint32_t key = EvTable::KeyOf(
        wire::PackEntropy(ev.udp_port, ipv4 ? 0 : ev.flow_label, false));
    table->keys.push_back(key);
    if (plan.At(path) != nullptr) table->by_key.try_emplace(key, path);
  }
  return table;
}

}  // namespace

Steering::Steering(const Policy& policy, const TransportSettings& settings,
                   const IpAddress& self)
    : plan_(settings.plan),
      mode_(settings.entropy),
      host_(plan_.HostOf(self)),
      disabled_ports_(policy.disabled_ports),
      closed_ports_(disabled_ports_),
      denials_(policy.denials) {
  for (const PlaneId plane : PlaneSet::FirstN(plan_.planes)) {
    const fabric::Route own_port = plan_.RouteBetween(host_, host_, plane, 0);
    for (const Denial& denial : denials_) {
      if (!denial.peer && denial.target.IsOn(own_port))
        closed_ports_.insert(plane);
    }
  }
  for (const auto& [id, profile] : policy.ev_profiles) {
    if (profile.state != ProfileState::kOnline) continue;
    EvPlan plan{
        plan_.planes,       ByPath(profile, plan_.planes), nullptr,
        profile.min_active, profile.reports_good,          profile.reports_bad};
    if (profile.mode != EvMode::kAuto) {
      plan.table = TableOf(plan, profile, policy.formats.at(profile.format),
                           settings, self.is_v4());
    }
    ev_plans_[id] = std::make_shared<EvPlan>(std::move(plan));
  }
  for (const auto& [id, profile] : policy.cc_profiles) {
    if (profile.state == ProfileState::kOnline) tunings_[id] = profile.tuning;
  }
}

std::shared_ptr<const EvPlan> Steering::FindEvPlan(uint64_t id) const {
  const auto found = ev_plans_.find(id);
  return found == ev_plans_.end() ? nullptr : found->second;
}

const CongestionTuning* Steering::FindTuning(uint64_t id) const {
  const auto found = tunings_.find(id);
  return found == tunings_.end() ? nullptr : &found->second;
}

bool Steering::Denies(const IpAddress& peer, const EvSet& evs,
                      PathId path) const {
  if (denials_.empty()) return false;
  fabric::Route route =
      plan_.RouteBetween(host_, plan_.HostOf(peer), path.plane, path.slot);
  if (evs.table() != nullptr || mode_ == EntropyMode::kSrv6) {
    route.t1 = T1In(evs.At(path).usids, plan_);
  } else {
    route.t1 = path.slot;
  }
  return std::ranges::any_of(denials_, [&](const Denial& denial) {
    return denial.peer.value_or(peer) == peer && denial.target.IsOn(route);
  });
}

}  // namespace mrc::control
