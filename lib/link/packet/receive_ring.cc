#include "link/packet/receive_ring.h"

#include <arpa/inet.h>
#include <linux/if_packet.h>

#include <algorithm>
#include <atomic>
#include <utility>

#include "link/packet/packet_socket.h"

namespace mrc::packet {
namespace {

// The kernel writes this at the start of a slot.
struct SlotHeader {
  tpacket2_hdr frame;
  alignas(TPACKET_ALIGNMENT) sockaddr_ll from;
};

// Where the kernel puts the Ethernet header, so that the IP header is aligned.
constexpr uint32_t kFrameOffset =
    TPACKET_ALIGN(TPACKET2_HDRLEN + 16) - wire::kEthernetSize;

uint32_t SlotSize(uint32_t max_mtu) {
  constexpr uint32_t kLine = 64;
  const uint32_t most =
      kFrameOffset + wire::kMaxHeaderSize + max_mtu + wire::kIcrcSize;
  return (most + kLine - 1) / kLine * kLine;
}

std::atomic_ref<uint32_t> StatusOf(uint8_t* slot) {
  return std::atomic_ref(reinterpret_cast<SlotHeader*>(slot)->frame.tp_status);
}

}  // namespace

absl::StatusOr<ReceiveRing> ReceiveRing::Open(Options options) {
  absl::StatusOr<Descriptor> socket = OpenPacketSocket();
  if (!socket.ok()) return socket.status();
  ReceiveRing ring;
  ring.socket_ = *std::move(socket);
  ring.interfaces_ = std::move(options.interfaces);

  if (!kernel::RefuseArrivals(ring.socket_)) {
    return SystemError("cannot attach a filter to an AF_PACKET socket");
  }

  constexpr uint32_t kBlocks = sizeof(Memory) / kBlockSize;
  const uint32_t slot_size = SlotSize(options.max_mtu);
  const uint32_t per_block = kBlockSize / slot_size;
  const tpacket_req shape = {kBlockSize, kBlocks, slot_size,
                             kBlocks * per_block};
  if (kernel::SetOption(ring.socket_, SOL_PACKET, PACKET_VERSION,
                        int{TPACKET_V2}) &&
      kernel::SetOption(ring.socket_, SOL_PACKET, PACKET_RX_RING, shape)) {
    ring.memory_ = MapShared<Memory>(ring.socket_);
  }
  if (!ring.memory_) return SystemError("cannot make an AF_PACKET ring");
  for (auto& block : *ring.memory_) {
    for (size_t i = 0; i < per_block; ++i) {
      ring.slots_.push_back(&block[i * slot_size]);
    }
  }

  // A socket of one EtherType sees no outgoing frame, and none that the
  // interface's ingress rules drop.
  sockaddr_ll all_interfaces{};
  all_interfaces.sll_family = AF_PACKET;
  all_interfaces.sll_protocol = htons(options.ether_type);
  if (bind(ring.fd(), reinterpret_cast<const sockaddr*>(&all_interfaces),
           sizeof all_interfaces) != 0) {
    return SystemError("cannot bind an AF_PACKET socket");
  }
  return ring;
}

uint8_t* ReceiveRing::SlotAt(size_t distance) const {
  const size_t index = head_ + distance;
  return slots_[index < capacity() ? index : index - capacity()];
}

bool ReceiveRing::IsFilled(size_t distance) const {
  return (StatusOf(SlotAt(distance)).load(std::memory_order_acquire) &
          TP_STATUS_USER) != 0;
}

// The kernel does not show where it writes, but the filled slots are in a row.
float ReceiveRing::Fullness() const {
  size_t filled = capacity() / 2;
  if (!IsFilled(filled)) return 0;
  for (size_t step = capacity() / 4; step >= capacity() / 64; step /= 2) {
    if (IsFilled(filled + step)) filled += step;
  }
  return static_cast<float>(filled) / static_cast<float>(capacity());
}

uint64_t ReceiveRing::ReadDrops() const {
  tpacket_stats statistics{};
  socklen_t size = sizeof statistics;
  getsockopt(fd(), SOL_PACKET, PACKET_STATISTICS, &statistics, &size);
  return drops_ += statistics.tp_drops;
}

std::optional<PlaneId> ReceiveRing::PlaneOf(int interface,
                                            const uint8_t* frame) const {
  const size_t index =
      interface == kLoopbackIndex
          ? frame[sizeof(MacAddress) - 1] % interfaces_.size()
          : std::ranges::find(interfaces_, interface) - interfaces_.begin();
  if (index == interfaces_.size()) return std::nullopt;
  return PlaneId(static_cast<int>(index));
}

size_t ReceiveRing::Receive(std::span<wire::RxFrame> frames) {
  size_t count = 0;
  for (lent_ = 0; lent_ < frames.size() && IsFilled(lent_); ++lent_) {
    const uint8_t* slot = SlotAt(lent_);
    const auto& header = *reinterpret_cast<const SlotHeader*>(slot);
    const uint8_t* data = slot + header.frame.tp_mac;
    const std::optional<PlaneId> plane = PlaneOf(header.from.sll_ifindex, data);
    if (!plane) [[unlikely]] {
      astray_ = true;
      continue;
    }
    frames[count++] = {
        .data = data, .size = header.frame.tp_snaplen, .plane = *plane};
  }
  if (count == 0) Release();
  return count;
}

void ReceiveRing::Release() {
  for (; lent_ != 0; --lent_) {
    StatusOf(slots_[head_]).store(TP_STATUS_KERNEL, std::memory_order_release);
    if (++head_ == capacity()) head_ = 0;
  }
}

}  // namespace mrc::packet
