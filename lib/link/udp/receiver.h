// Turns datagrams back into frames.

#ifndef MRC_LINK_UDP_RECEIVER_H_
#define MRC_LINK_UDP_RECEIVER_H_

#include <sys/socket.h>

#include <array>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "link/link.h"
#include "link/udp/contacts.h"
#include "link/udp/socket.h"

namespace mrc::udp {

// A socket shows no IP or UDP header, so each frame gets the ones that its
// sender's ICRC covers: from GID to GID, and to the first port.
class Receiver {
 public:
  struct Options {
    IpAddress gid{};
    int planes = 0;
    uint16_t first_port = 0;
    uint8_t dscp = 0;  // What every frame is given.
    std::function<void(const Hello&, PlaneId)> on_hello{};
  };

  // `contacts` must outlive the receiver.
  Receiver(Descriptor socket, const Contacts& contacts, Options options);

  const Descriptor& socket() const { return socket_; }

  // The frames stay readable until the next call.
  size_t Receive(std::span<wire::RxFrame> frames, Instant now);
  // Whether frames have been read from the socket and not yet handed out.
  bool HasUnread() const { return !rest_.empty() || next_ != read_; }
  // Whether the last read emptied the socket, and all of it has been handed
  // out.
  bool drained() const { return drained_ && !HasUnread(); }
  float backlog() const { return backlog_; }

  void AppendCounters(std::vector<NamedCounter>& out) const;

 private:
  static constexpr size_t kSlotSize = 1 << 16;

  // For one datagram, or for a run of them that the kernel has joined.
  struct Slot {
    SocketAddress source;
    iovec bytes;
    alignas(cmsghdr) uint8_t control[2 * CMSG_SPACE(sizeof(int))];
  };

  void Read(Instant now);
  void Open(mmsghdr& message);
  bool Unwrap(std::span<const uint8_t> datagram, wire::TxFrame& headers,
              wire::RxFrame& frame);

  const Descriptor socket_;
  const Contacts& contacts_;
  const Options options_;

  std::unique_ptr<uint8_t[]> memory_;
  std::array<Slot, kMaxBatch> slots_{};
  std::array<mmsghdr, kMaxBatch> messages_{};
  size_t wanted_ = kMaxBatch;
  size_t read_ = kMaxBatch;
  size_t next_ = kMaxBatch;
  bool drained_ = false;

  // Of the slot that is being taken apart.
  std::span<const uint8_t> rest_;
  size_t segment_ = 0;
  wire::Ev ev_;
  wire::TrafficClass traffic_class_;
  std::optional<wire::Encapsulation> encapsulation_;  // None for a stranger.

  std::array<wire::TxFrame, kMaxBatch> headers_;
  float backlog_ = 0;
  Instant next_sample_ = kLongAgo;
  uint64_t strays_ = 0;
};

}  // namespace mrc::udp

#endif  // MRC_LINK_UDP_RECEIVER_H_
