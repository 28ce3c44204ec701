// The sending half of the local link: a ring to each engine that it talks to.
// The rings share a fixed amount of memory evenly.

#ifndef MRC_LINK_LOCAL_LOCAL_SENDER_H_
#define MRC_LINK_LOCAL_LOCAL_SENDER_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/counters.h"
#include "base/log.h"
#include "link/local/mailbox.h"
#include "link/local/ring.h"

namespace mrc {

class LocalSender {
 public:
  // The arguments must outlive the sender.
  LocalSender(const HostDirectory& directory, Mailbox& mailbox,
              const Logger& logger);

  // Copies each frame to the host that its destination MAC names.
  void Send(std::span<const wire::TxFrame> frames, Instant now);

  // Counts the ring that a QP will need, so that the first rings are not made
  // too large. Forget ends that for all of a host's engines.
  void Expect(int host, int engine);
  void Forget(int host);
  // That of each new ring. Older ones are replaced once they are empty.
  uint32_t ring_capacity() const { return ring_capacity_; }

  // A ring waits here while its reader's mailbox is full.
  Instant next_retry() const { return next_retry_; }
  void RetryOffers(Instant now);
  // Frees the rings of hosts that have gone, and gives the rest their room.
  void Sweep();

  uint64_t externals() const { return externals_; }
  void AppendCounters(std::vector<NamedCounter>& out) const;

 private:
  // The way to one engine of one generation of a host.
  struct Channel {
    int host = 0;
    int engine = 0;
    uint32_t generation = 0;
    std::optional<RingWriter> ring;  // None if the host turned out to be dead.
    Descriptor unsent_file;
    uint32_t frames_at_sweep = 0;
    bool in_batch = false;
    bool expected = false;
  };

  // Null, unless the result has a ring and is in `batch_`.
  Channel* ChannelTo(int host, int engine, Instant now);
  Channel& FindOrAdd(int host, int engine);
  uint32_t FairCapacity() const;
  // Without it, the next frame makes another.
  void DropIfMissized(Channel& channel) const;
  void Connect(Channel& channel, uint32_t generation, Instant now);
  void Offer(Channel& channel, Instant now);
  void RingDoorbell(const Channel& channel) const;

  const HostDirectory& directory_;
  Mailbox& mailbox_;
  const Logger& logger_;
  absl::flat_hash_map<int, std::unique_ptr<Channel>> channels_;
  std::vector<Channel*> batch_;
  uint32_t ring_capacity_ = RingHeader::kMostCapacity;
  Instant next_retry_ = kNever;
  Instant next_connect_ = kLongAgo;
  uint64_t externals_ = 0;
  uint64_t no_host_drops_ = 0;
  uint64_t ring_full_drops_ = 0;
};

}  // namespace mrc

#endif  // MRC_LINK_LOCAL_LOCAL_SENDER_H_
