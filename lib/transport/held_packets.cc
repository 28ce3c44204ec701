#include "transport/held_packets.h"

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

namespace mrc {
namespace {

// Twice the longest wait before a packet is resent.
constexpr Duration kFirstStall = 100ms;
constexpr Duration kNextStall = 1s;
// About an hour. Counted in timer expiries, as this process may be stopped.
constexpr int kMostStalls = 3600;

}  // namespace

bool HeldPackets::Add(const wire::Packet& packet, Psn issued) {
  HeldPool& pool = connection_.context.held_pool;
  size_t& of_peer = connection_.peer.held_packets;
  if (!pool.HasRoom(of_peer)) return false;
  std::unique_ptr<HeldPacket> held;
  try {
    const auto ahead = static_cast<size_t>(packet.bth.psn - issued);
    if (ahead > ring_.size()) Grow(issued, std::bit_ceil(ahead));
    held = pool.Take(of_peer);
  } catch (const std::bad_alloc&) {
    return false;
  }
  held->address = packet.write.address;
  held->rkey = packet.write.rkey;
  held->size = packet.payload_size;
  held->message_size = packet.write.message_size;
  held->opcode = packet.bth.opcode;
  std::copy_n(packet.payload, packet.payload_size, held->payload.begin());
  ring_[SlotOf(packet.bth.psn)] = std::move(held);
  ++counted_;
  if (size_++ == 0) OnProgress();
  return true;
}

void HeldPackets::Grow(Psn issued, size_t slots) {
  std::vector<std::unique_ptr<HeldPacket>> ring(slots);
  for (size_t ahead = 1; ahead <= ring_.size(); ++ahead) {
    const Psn psn = issued + static_cast<int64_t>(ahead);
    ring[psn.value() & (slots - 1)] = std::move(ring_[SlotOf(psn)]);
  }
  ring_ = std::move(ring);
}

void HeldPackets::RemoveAfter(Psn issued) {
  connection_.context.held_pool.Give(std::move(ring_[SlotOf(issued + 1)]));
  if (counted_ == size_--) Discount(1);
  OnProgress();
}

void HeldPackets::Clear() {
  Discount(counted_);
  for (auto& packet : std::exchange(ring_, {})) {
    if (packet != nullptr)
      connection_.context.held_pool.Give(std::move(packet));
  }
  size_ = 0;
}

void HeldPackets::Discount(size_t packets) {
  counted_ -= packets;
  connection_.context.held_pool.Discount(packets,
                                         connection_.peer.held_packets);
}

void HeldPackets::OnProgress() {
  deadline_ = connection_.context.now + kFirstStall;
  stalls_ = 0;
}

bool HeldPackets::OnDeadline() {
  Discount(counted_);
  deadline_ = connection_.context.now + kNextStall;
  // Not at the first expiry: an ended peer's last packets may still be unread.
  return ++stalls_ > kMostStalls || (stalls_ > 1 && connection_.PeerHasEnded());
}

}  // namespace mrc
