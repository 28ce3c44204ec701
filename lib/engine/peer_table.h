// The peers that an engine's QPs are connected to.

#ifndef MRC_ENGINE_PEER_TABLE_H_
#define MRC_ENGINE_PEER_TABLE_H_

#include <algorithm>
#include <bit>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "base/make_room.h"
#include "engine/entries.h"

namespace mrc {

class PeerTable {
 public:
  // In the order of adding, since a hash table's differs from run to run.
  std::span<EnginePeer* const> all() const { return order_; }
  // These two give null if there is none. The second takes any of those to that
  // host, and prefers the one with no profile.
  EnginePeer* Find(const PeerKey& key) const {
    const auto found = peers_.find(key);
    return found == peers_.end() ? nullptr : found->second.get();
  }
  EnginePeer* FindAny(const IpAddress& address, const IpAddress& source) const {
    if (EnginePeer* plain = Find({address, source})) return plain;
    const auto other = std::ranges::find(order_, address, &EnginePeer::address);
    return other == order_.end() ? nullptr : *other;
  }
  // Whether a QP has ever sent from that address.
  bool HasSource(const IpAddress& source) const {
    return sources_.contains(source);
  }

  // So that Add does not allocate.
  void Reserve(const PeerKey& key) {
    MakeRoom(sources_).insert(key.source);
    MakeRoom(peers_);
    order_.reserve(std::bit_ceil(order_.size() + 1));
  }
  EnginePeer& Add(std::unique_ptr<EnginePeer> peer) {
    EnginePeer& added = *order_.emplace_back(peer.get());
    peers_[added.key] = std::move(peer);
    return added;
  }
  void Remove(EnginePeer& peer) {
    try {
      Merge(peer.health.Report().planes, past_traffic_);
    } catch (const std::bad_alloc&) {
      // Its traffic drops out of the totals.
    }
    std::erase(order_, &peer);
    peers_.erase(PeerKey(peer.key));
  }
  // For each plane, to the peers that have been removed.
  const std::vector<PathReport>& past_traffic() const { return past_traffic_; }

 private:
  absl::flat_hash_map<PeerKey, std::unique_ptr<EnginePeer>> peers_;
  std::vector<EnginePeer*> order_;
  absl::flat_hash_set<IpAddress> sources_;
  std::vector<PathReport> past_traffic_;
};

}  // namespace mrc

#endif  // MRC_ENGINE_PEER_TABLE_H_
