#include "message/windows.h"

#include <algorithm>

#include "memory/key_allocator.h"

namespace mrc::message {

std::optional<uint32_t> Windows::Add(uint32_t domain, bool type_2,
                                     uint32_t random) {
  const std::lock_guard lock(mutex_);
  if (windows_.size() == kMost) return std::nullopt;
  for (;; random += 256) {
    const uint32_t key = kFirstInboxKey | (random & 0x0FFFFFFF);
    if (key >> 8 != kMessageKeys >> 8 &&
        MakeRoom(windows_).try_emplace(key >> 8, Window{domain, type_2}).second)
      return key;
  }
}

void Windows::Remove(uint32_t key) {
  const std::lock_guard lock(mutex_);
  windows_.erase(key >> 8);
}

bool Windows::AnyIsBoundTo(uint32_t region_key) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(windows_, [&](const auto& one) {
    return one.second.binding && one.second.binding->region_key == region_key;
  });
}

bool Windows::Bind(const User& user, uint32_t key, const Binding& binding) {
  const std::lock_guard lock(mutex_);
  const auto found = windows_.find(key >> 8);
  if (found == windows_.end() || found->second.domain != user.domain)
    return false;
  Window& window = found->second;
  if (window.type_2 && (window.binding || binding.length == 0)) return false;
  if (binding.length == 0) {
    window.binding.reset();
    return true;
  }
  const Region* region = user.regions.Find(binding.region_key, user.domain,
                                           binding.address, binding.length);
  if (region == nullptr || !region->takes_windows ||
      ((binding.rights.write || binding.rights.atomic) &&
       !region->local_write)) {
    return false;
  }
  window = {window.domain, window.type_2, key, user.qpn, binding};
  return true;
}

bool Windows::Invalidate(const User& user, uint32_t key, bool remote) {
  const std::lock_guard lock(mutex_);
  const auto found = windows_.find(key >> 8);
  if (found == windows_.end()) return false;
  Window& window = found->second;
  if (!window.type_2 || window.domain != user.domain ||
      (window.binding &&
       (window.key != key || (remote && window.qpn != user.qpn)))) {
    return false;
  }
  window.binding.reset();
  return true;
}

std::optional<Windows::Place> Windows::Reach(const User& user, uint32_t key,
                                             uint64_t address, uint64_t size,
                                             bool Rights::*right) const {
  const bool through_window = IsInboxKey(key);
  if (through_window) {
    const std::lock_guard lock(mutex_);
    const auto found = windows_.find(key >> 8);
    if (found == windows_.end() || !found->second.binding) return std::nullopt;
    const Window& window = found->second;
    const Binding& binding = *window.binding;
    const uint64_t offset =
        address - (binding.zero_based ? 0 : binding.address);
    if (window.key != key || !(binding.rights.*right) ||
        (window.type_2 && window.qpn != user.qpn) || offset > binding.length ||
        size > binding.length - offset) {
      return std::nullopt;
    }
    key = binding.region_key;
    address = binding.address + offset;
  }
  const Region* region = user.regions.Find(key, user.domain, address, size);
  if (region == nullptr ||
      !(through_window || Rights{region->remote_write, region->remote_read,
                                 region->remote_atomic}.*
                              right)) {
    return std::nullopt;
  }
  return Place{region, key, address};
}

}  // namespace mrc::message
