#include "link/udp/contacts.h"

#include <algorithm>
#include <utility>

namespace mrc::udp {

Contacts::Contacts(Self self, std::function<uint64_t()> unguessable)
    : self_(std::move(self)), unguessable_(std::move(unguessable)) {}

void Contacts::OnConnect(const IpAddress& source, const IpAddress& gid, Qpn qpn,
                         Instant now) {
  Contact* contact = Find(source, gid, qpn.block());
  if (contact == nullptr) {
    // An engine has QPs for only half as many.
    if (by_tag_.size() > UINT16_MAX) return;
    Stamp stamp{static_cast<uint16_t>(unguessable_()), unguessable_() | 1};
    while (by_tag_.contains(stamp.tag)) ++stamp.tag;
    auto& owner = by_tag_[stamp.tag];
    owner = std::make_unique<Contact>(self_, source, gid, qpn.block(), stamp);
    contact = by_gid_[gid].emplace_back(owner.get());
  }
  contact->OnConnect(qpn, now);
  Schedule(*contact);
}

void Contacts::OnPeerGone(const IpAddress& gid, Instant now) {
  for (Contact* contact : At(gid)) {
    contact->OnIdle(now);
    Schedule(*contact);
  }
  if (by_tag_.size() <= kMaxIdle) return;
  std::vector<const Contact*> idle;
  for (const auto& [tag, contact] : by_tag_) {
    if (contact->idle()) idle.push_back(contact.get());
  }
  if (idle.size() <= kMaxIdle) return;
  std::ranges::nth_element(idle, idle.begin() + kMaxIdle, std::greater(),
                           &Contact::idle_since);
  for (const Contact* old : std::span(idle).subspan(kMaxIdle)) Remove(*old);
}

void Contacts::OnNetwork(std::shared_ptr<const kernel::Network> network,
                         Instant now) {
  self_.network = std::move(network);
  for (const auto& [tag, contact] : by_tag_) {
    contact->OnNetwork(now);
    Schedule(*contact);
  }
}

std::span<Contact* const> Contacts::At(const IpAddress& gid) const {
  const auto found = by_gid_.find(gid);
  if (found == by_gid_.end()) return {};
  return found->second;
}

Contact* Contacts::Find(const IpAddress& source, const IpAddress& gid,
                        int block) const {
  for (Contact* contact : At(gid)) {
    if (contact->block() == block && contact->source() == source) {
      return contact;
    }
  }
  return nullptr;
}

Contact* Contacts::WithTag(uint16_t tag) const {
  const auto found = by_tag_.find(tag);
  return found == by_tag_.end() ? nullptr : found->second.get();
}

bool Contacts::OnHello(Contact& contact, const Hello& hello, Instant now) {
  const bool believed = contact.OnHello(hello, now);
  Schedule(contact);
  return believed;
}

void Contacts::RunTimers(Instant now,
                         absl::FunctionRef<void(const Contact&)> greet) {
  next_timer_ = kNever;
  std::vector<const Contact*> expired;
  for (const auto& [tag, contact] : by_tag_) {
    if (contact->idle_since() <= now - kIdleLifetime) {
      expired.push_back(contact.get());
      continue;
    }
    if (now >= contact->next_hello()) {
      greet(*contact);
      contact->OnGreeted(now);
    }
    Schedule(*contact);
  }
  for (const Contact* contact : expired) Remove(*contact);
}

void Contacts::Remove(const Contact& contact) {
  const auto siblings = by_gid_.find(contact.gid());
  std::erase(siblings->second, &contact);
  if (siblings->second.empty()) by_gid_.erase(siblings);
  const uint16_t tag = contact.stamp().tag;
  by_tag_.erase(tag);
}

void Contacts::Schedule(const Contact& contact) {
  next_timer_ = std::min(next_timer_, contact.idle()
                                          ? contact.idle_since() + kIdleLifetime
                                          : contact.next_hello());
}

}  // namespace mrc::udp
