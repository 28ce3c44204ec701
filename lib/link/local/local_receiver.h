// The receiving half of the local link: the rings that others write to.

#ifndef MRC_LINK_LOCAL_LOCAL_RECEIVER_H_
#define MRC_LINK_LOCAL_LOCAL_RECEIVER_H_

#include <cstdint>
#include <span>
#include <vector>

#include "base/counters.h"
#include "base/log.h"
#include "link/local/mailbox.h"
#include "link/local/ring.h"

namespace mrc {

class LocalReceiver {
 public:
  // The arguments must outlive the receiver.
  LocalReceiver(const HostDirectory& directory, Mailbox& mailbox,
                const Logger& logger)
      : directory_(directory), mailbox_(mailbox), logger_(logger) {}

  // As in Link. The rings take turns at filling a batch first.
  size_t Receive(std::span<wire::RxFrame> frames);
  void Release();
  bool HasWork();
  // Frees the drained rings of hosts that have gone.
  void Sweep();

  // As in LinkState.
  float backlog() const { return backlog_; }
  void AppendCounters(std::vector<NamedCounter>& out) const;

 private:
  struct Channel {
    RingReader ring;
    Mailbox::Sender sender;
    uint32_t frames_at_sweep = 0;
  };

  void AcceptRings();
  bool IsFinished(Channel& channel);

  const HostDirectory& directory_;
  Mailbox& mailbox_;
  const Logger& logger_;
  std::vector<Channel> channels_;
  std::vector<size_t> unreleased_;  // Indexes into `channels_`.
  size_t first_ = 0;
  bool letter_waiting_ = false;  // For want of memory or descriptors.
  float backlog_ = 0;
  uint64_t bad_rings_ = 0;
};

}  // namespace mrc

#endif  // MRC_LINK_LOCAL_LOCAL_RECEIVER_H_
