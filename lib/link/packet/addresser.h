// Chooses the interface and the MAC addresses of an engine's frames.

#ifndef MRC_LINK_PACKET_ADDRESSER_H_
#define MRC_LINK_PACKET_ADDRESSER_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "base/make_room.h"
#include "link/kernel/network.h"
#include "link/packet/next_hop_table.h"
#include "link/packet/sender_spotter.h"
#include "wire/frame.h"

namespace mrc::packet {

class Addresser {
 public:
  // `table` is null if frames come with their next hops.
  explicit Addresser(NextHopTable* table) : table_(table) {}

  // Before any other call, and at each change.
  void SetNetwork(std::shared_ptr<const kernel::Network> network);

  // Returns the frame's interface, and has set its addresses. Returns nothing
  // if its next hop is unknown: a copy then waits for a while, or is dropped.
  std::optional<int> Address(wire::TxFrame& frame, Instant now);

  bool IsStale(Instant now) const {
    return table_ != nullptr &&
           (table_->version() != version_ || now >= stale_at_);
  }
  // Follows the table, and passes on the frames that have waited, with their
  // interfaces.
  void Refresh(Instant now,
               absl::FunctionRef<void(const wire::TxFrame&, int)> send);
  // When Refresh is next needed, if the table does not change.
  Instant next_event() const { return waiting_.empty() ? kNever : stale_at_; }

  // A peer has one address for all its ports, so on one Ethernet the kernel
  // finds the same port for every plane. Its own frames tell which is which.
  void OnConnect(const IpAddress& peer) {
    MakeRoom(learned_).try_emplace(peer);
  }
  void OnPeerGone(const IpAddress& peer) { learned_.erase(peer); }
  void Learn(const Sighting& sighting);

  // A router cannot tell them apart. So of planes in one subnet that reach the
  // peer through one router, all but the first only repeat it.
  PlaneSet RepeatedPlanes(const IpAddress& peer);
  bool has_twin_planes() const { return has_twin_planes_; }

  uint64_t drops() const { return drops_; }

 private:
  struct Waiting {
    wire::TxFrame frame;
    std::vector<uint8_t> bytes;
  };

  // It stands until the kernel changes its mind.
  struct Learned {
    std::optional<MacAddress> mac;
    std::optional<MacAddress> instead_of;
  };
  struct Route {
    bool on_this_host = false;
    std::optional<NextHops> hops{};  // Looked up when first needed.
  };

  Route& RouteTo(const IpAddress& peer);
  const NextHops& HopsOf(Route& route, const IpAddress& peer);

  NextHopTable* const table_;
  std::shared_ptr<const kernel::Network> network_;
  // For each plane, the others in its subnet.
  std::array<PlaneSet, kMaxPlanes> twins_{};
  bool has_twin_planes_ = false;

  absl::flat_hash_map<IpAddress, std::array<Learned, kMaxPlanes>> learned_;
  // Copies from the table, which has a lock, with what has been learned.
  absl::flat_hash_map<IpAddress, Route> cache_;
  uint64_t version_ = 0;
  Instant stale_at_ = kLongAgo;
  std::vector<Waiting> waiting_;
  uint64_t drops_ = 0;
};

}  // namespace mrc::packet

#endif  // MRC_LINK_PACKET_ADDRESSER_H_
