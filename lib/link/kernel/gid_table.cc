#include "link/kernel/gid_table.h"

#include <algorithm>

#include "engine/link.h"

namespace mrc::kernel {
namespace {

// sgid_index is a byte.
constexpr size_t kMaxGids = 256;
// The habitual index that programs use least: on a NIC it is RoCE v1's.
constexpr size_t kSpareGid = 2;

bool AreAlike(const InterfaceAddress& a, const InterfaceAddress& b) {
  return a.address.is_v4() == b.address.is_v4() && a.link_local == b.link_local;
}

}  // namespace

absl::StatusOr<GidTable> GidTable::Create(std::span<const Interface> planes,
                                          const IpAddress& fixed,
                                          int ip_version) {
  GidTable table;
  table.fixed_ = fixed != IpAddress{};
  table.ip_version_ = ip_version;
  if (table.fixed_) {
    table.entries_.assign(kHabitualGids, {.own = {.address = fixed}});
    return table;
  }
  const absl::StatusOr<IpAddress> chosen = ChooseAddress(planes[0], ip_version);
  if (!chosen.ok()) return chosen.status();
  const InterfaceAddress& own = *planes[0].Find(*chosen);
  table.entries_.assign(kHabitualGids, {own});
  // If only another address leads off the link, one habitual index must do so.
  const auto routed = std::ranges::find_if(
      planes[0].addresses,
      [&](const auto& other) { return other.routed && AreAlike(own, other); });
  if (!own.routed && routed != planes[0].addresses.end()) {
    table.entries_[kSpareGid] = {*routed};
  }
  table.preferred_ = table.List();
  table.Follow(planes);
  return table;
}

void GidTable::Follow(std::span<const Interface> planes) {
  if (fixed_) return;
  for (Entry& entry : entries_) {
    // An interface that is set down drops its IPv6 addresses meanwhile.
    const Interface& owner = planes[entry.plane];
    entry.present = (entry.present && owner.exists() && !owner.up) ||
                    std::ranges::any_of(planes, [&](const Interface& one) {
                      return one.Find(entry.own.address) != nullptr;
                    });
  }
  FollowHabitual(planes[0]);
  for (size_t plane = 0; plane < planes.size(); ++plane) {
    for (const InterfaceAddress& own : planes[plane].addresses) {
      if (own.address.HasVersion(ip_version_)) Add({own, plane});
    }
  }
}

void GidTable::FollowHabitual(const Interface& first) {
  for (size_t index = 0; index < kHabitualGids; ++index) {
    Entry& entry = entries_[index];
    if (const InterfaceAddress* preferred = first.Find(preferred_[index])) {
      entry = {*preferred};
    } else if (!entry.present) {
      const auto next = ChooseAddress(first, entry.own.address.is_v4() ? 4 : 6);
      if (next.ok() && AreAlike(*first.Find(*next), entry.own)) {
        entry = {*first.Find(*next)};
      }
    }
  }
}

void GidTable::Add(const Entry& entry) {
  const auto others = std::span(entries_).subspan(kHabitualGids);
  const auto is_it = [&](const Entry& one) {
    return one.own.address == entry.own.address;
  };
  if (is_it(entries_[0]) || std::ranges::any_of(others, is_it)) return;
  const auto vacant = std::ranges::find_if(others, [&](const Entry& one) {
    return !one.present && one.plane == entry.plane &&
           AreAlike(one.own, entry.own);
  });
  if (vacant != others.end()) {
    *vacant = entry;
  } else if (entries_.size() < kMaxGids) {
    entries_.push_back(entry);
  }
}

std::vector<IpAddress> GidTable::List() const {
  std::vector<IpAddress> list;
  for (const Entry& entry : entries_) {
    list.push_back(entry.present ? entry.own.address : IpAddress{});
  }
  return list;
}

bool GidTable::Contains(const IpAddress& address) const {
  return std::ranges::any_of(
      entries_, [&](const Entry& one) { return one.own.address == address; });
}

}  // namespace mrc::kernel
