// Gives one engine's frames to the interfaces, and keeps those that they
// refuse.

#ifndef MRC_LINK_PACKET_SENDER_H_
#define MRC_LINK_PACKET_SENDER_H_

#include <linux/if_packet.h>
#include <sys/socket.h>

#include <array>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/link.h"
#include "os/descriptor.h"

namespace mrc::packet {

// One sendmmsg carries a batch to all planes. A transmit ring would need a
// system call for each plane, and measures no faster.
//
// Frames bypass the qdisc, so an interface refuses them once its own queue is
// full. That is how each plane pushes back by itself.
class Sender {
 public:
  static absl::StatusOr<Sender> Open(int planes);

  // Copies the frame. At most kMaxBatch may be added between two Flushes.
  void Add(const wire::TxFrame& frame, int interface);
  // False if an interface has refused a frame, as one without carrier does.
  bool Flush(PlaneSet carrier, Instant now);

  // The planes that have frames waiting, and when to Flush again for them.
  PlaneSet backlogged() const { return backlogged_; }
  Instant next_attempt() const { return next_attempt_; }

  void AppendCounters(std::vector<NamedCounter>& out) const;

 private:
  enum class Counter { kFull, kDown, kOversize, kCount };

  // A virtio header and a frame, which may be moved to align its payload.
  struct alignas(64) Buffer {
    uint8_t bytes[128 + wire::kMaxFrameSize];
  };

  struct Entry {
    Buffer* buffer;  // Null once the frame is sent or dropped.
    iovec bytes;
    sockaddr_ll to;
    PlaneId plane;
  };

  struct Lane {
    size_t queued = 0;
    // Since when its interface has taken nothing.
    Instant refusing_since = kNever;
  };

  Sender(Descriptor socket, int planes);

  // Returns the planes that have refused a frame which they may take later.
  PlaneSet SendAll();
  void Finish(Entry& entry);
  void Drop(Entry& entry, Counter reason);
  void DropHopeless(PlaneSet carrier, Instant now);

  Descriptor socket_;
  // Not initialised, so a buffer takes no memory before its first use.
  std::unique_ptr<Buffer[]> buffers_;
  std::vector<Buffer*> free_;
  std::vector<Entry> queue_;
  std::array<Lane, kMaxPlanes> lanes_;
  PlaneSet backlogged_;
  Instant next_attempt_ = kNever;
  Counters<Counter> counters_;
};

}  // namespace mrc::packet

#endif  // MRC_LINK_PACKET_SENDER_H_
