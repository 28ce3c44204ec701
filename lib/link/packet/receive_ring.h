// An AF_PACKET ring into which the kernel copies one engine's frames.

#ifndef MRC_LINK_PACKET_RECEIVE_RING_H_
#define MRC_LINK_PACKET_RECEIVE_RING_H_

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "os/descriptor.h"
#include "wire/frame.h"

namespace mrc::packet {

// One ring serves all planes. It keeps frames in their order of arrival, does
// not care whether an interface goes down, and costs one RCU grace period to
// open where a ring for each plane would cost one each. It is TPACKET_V2,
// because V3 holds frames back until a block fills or a millisecond passes.
class ReceiveRing {
 public:
  struct Options {
    uint16_t ether_type = 0;
    std::vector<int> interfaces;  // The index of each plane's.
    uint32_t max_mtu = 0;
  };

  // It takes no frame until its socket is given a filter.
  static absl::StatusOr<ReceiveRing> Open(Options options);

  void SetInterfaces(std::vector<int> interfaces) {
    interfaces_ = std::move(interfaces);
  }

  int fd() const { return socket_.get(); }
  size_t capacity() const { return slots_.size(); }
  bool empty() const { return !IsFilled(0); }
  // From 0 to 1, counting frames that are not yet released. Below a half it is
  // reported as 0.
  float Fullness() const;
  // How many frames have found the ring full.
  uint64_t ReadDrops() const;

  // As in Link.
  size_t Receive(std::span<wire::RxFrame> frames);
  void Release();
  // Whether Receive has dropped a frame that came on no plane's interface,
  // since the last call.
  bool TakeAstray() { return std::exchange(astray_, false); }

 private:
  // Small enough for the kernel to find in one piece.
  static constexpr size_t kBlockSize = 64 << 10;
  using Memory = std::array<std::array<uint8_t, kBlockSize>, 128>;

  ReceiveRing() = default;

  uint8_t* SlotAt(size_t distance) const;
  bool IsFilled(size_t distance) const;
  std::optional<PlaneId> PlaneOf(int interface, const uint8_t* frame) const;

  Descriptor socket_;
  Mapping<Memory> memory_;
  std::vector<uint8_t*> slots_;
  std::vector<int> interfaces_;
  size_t head_ = 0;
  size_t lent_ = 0;
  bool astray_ = false;
  // The kernel's count restarts whenever it is read.
  mutable uint64_t drops_ = 0;
};

}  // namespace mrc::packet

#endif  // MRC_LINK_PACKET_RECEIVE_RING_H_
