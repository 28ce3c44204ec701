// The buffers in which an engine's QPs keep packets that came before their
// turn.

#ifndef MRC_TRANSPORT_HELD_POOL_H_
#define MRC_TRANSPORT_HELD_POOL_H_

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "wire/headers.h"

namespace mrc {

struct HeldPacket {
  uint64_t address = 0;
  uint32_t rkey = 0;
  uint32_t size = 0;
  uint32_t message_size = 0;
  wire::Opcode opcode{};
  std::array<uint8_t, wire::kMaxMtu> payload;
};

// One peer may fill the pool, but others can then overdraw it up to an even
// share. Each call takes the number of packets that count against that peer.
class HeldPool {
 public:
  explicit HeldPool(size_t limit) : limit_(limit) {}

  bool HasRoom(size_t of_peer) const {
    return counted_ < limit_ || of_peer * peers_ < limit_;
  }

  std::unique_ptr<HeldPacket> Take(size_t& of_peer) {
    std::unique_ptr<HeldPacket> packet;
    if (free_.empty()) {
      free_.reserve(limit_);
      packet = std::make_unique<HeldPacket>();
    } else {
      packet = std::move(free_.back());
      free_.pop_back();
    }
    ++counted_;
    if (of_peer++ == 0) ++peers_;
    return packet;
  }

  // So many of its packets have been given back, or no longer count.
  void Discount(size_t packets, size_t& of_peer) {
    counted_ -= packets;
    of_peer -= packets;
    if (packets != 0 && of_peer == 0) --peers_;
  }
  void Give(std::unique_ptr<HeldPacket> packet) {
    if (free_.size() < limit_) free_.push_back(std::move(packet));
  }

 private:
  const size_t limit_;
  size_t counted_ = 0;
  size_t peers_ = 0;
  std::vector<std::unique_ptr<HeldPacket>> free_;
};

}  // namespace mrc

#endif  // MRC_TRANSPORT_HELD_POOL_H_
