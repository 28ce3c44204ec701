// One QP's payloads that wait for their turn to be placed.

#ifndef MRC_TRANSPORT_HELD_PACKETS_H_
#define MRC_TRANSPORT_HELD_PACKETS_H_

#include <cassert>
#include <cstddef>
#include <memory>
#include <vector>

#include "transport/connection.h"
#include "wire/parser.h"

namespace mrc {

// They have been SACKed, so they cannot be dropped while their sender may go
// on. If it stalls they become the QP's own, and stop counting against the
// engine's pool.
class HeldPackets {
 public:
  explicit HeldPackets(const Connection& connection)
      : connection_(connection) {}
  HeldPackets(const HeldPackets&) = delete;
  HeldPackets& operator=(const HeldPackets&) = delete;
  ~HeldPackets() { Clear(); }

  bool empty() const { return size_ == 0; }
  // All that is held must lie after `issued`. False if there is no room.
  bool Add(const wire::Packet& packet, Psn issued);
  // Null if the packet after `issued` is not held.
  const HeldPacket* After(Psn issued) const {
    assert(!empty());
    return ring_[SlotOf(issued + 1)].get();
  }
  void RemoveAfter(Psn issued);
  void Clear();

  Instant deadline() const { return empty() ? kNever : deadline_; }
  // Returns whether the sender has ended, or has stalled past all hope.
  bool OnDeadline();

 private:
  size_t SlotOf(Psn psn) const { return psn.value() & (ring_.size() - 1); }
  void Grow(Psn issued, size_t slots);
  void Discount(size_t packets);
  void OnProgress();

  const Connection& connection_;
  std::vector<std::unique_ptr<HeldPacket>> ring_;  // Its size is a power of 2.
  size_t size_ = 0;
  size_t counted_ = 0;
  Instant deadline_;
  int stalls_ = 0;
};

}  // namespace mrc

#endif  // MRC_TRANSPORT_HELD_PACKETS_H_
