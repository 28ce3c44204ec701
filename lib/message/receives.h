// Posted receives: a QP's own, or those that QPs share.

#ifndef MRC_MESSAGE_RECEIVES_H_
#define MRC_MESSAGE_RECEIVES_H_

#include <cstdint>
#include <functional>
#include <mutex>
#include <span>

#include "absl/container/inlined_vector.h"
#include "base/fifo.h"
#include "message/service.h"
#include "transport/inbox.h"
#include "transport/qp_config.h"

namespace mrc::message {

using SgeList = absl::InlinedVector<Sge, 1>;

// Appends where `size` bytes go, from `offset` in the list on. False unless
// they fit in regions of that domain which may be written.
bool Scatter(std::span<const Sge> list, uint64_t offset, uint64_t size,
             const RegionTable& regions, uint32_t domain,
             Inbox::Targets& targets);

struct Receive {
  uint64_t id = 0;
  SgeList buffers;
};

// Thread-safe, as its QPs may be on any engine.
class SharedReceives {
 public:
  struct Limits {
    uint32_t depth;
    uint32_t max_sges;
    // Unless it is 0, leaving fewer receives than this calls `on_low`, and
    // makes it 0.
    uint32_t low = 0;
  };

  // `on_low` runs as CompletionQueue::Callbacks do.
  SharedReceives(uint32_t domain, Limits limits, std::function<void()> on_low)
      : domain_(domain), on_low_(std::move(on_low)), limits_(limits) {}

  uint32_t domain() const { return domain_; }
  Limits limits() const;
  // False, changing nothing, if more than `depth` are posted.
  bool Resize(uint32_t depth);
  void SetLow(uint32_t low);

  PostResult Post(const ReceiveRequest& request);
  bool empty() const;
  bool Take(Receive& receive);
  void GiveBack(Receive& receive);

 private:
  const uint32_t domain_;
  const std::function<void()> on_low_;
  mutable std::mutex mutex_;
  Limits limits_;
  Fifo<Receive> receives_;
};

// Those of one QP, in order. From a shared queue they come one at a time.
class Receives {
 public:
  Receives(const QueueConfig& queues, const Setup& setup);
  Receives(const Receives&) = delete;
  Receives& operator=(const Receives&) = delete;
  ~Receives();

  bool shared() const { return shared_ != nullptr; }
  uint32_t domain() const { return domain_; }
  // How many the QP has been given, and whether it has completed them all.
  ReceiveNumber posted() const { return posted_; }
  bool empty() const { return own_.empty(); }
  // Whether Next would give one.
  bool any() const { return !empty() || (shared() && !shared_->empty()); }

  PostResult Post(const ReceiveRequest& request);
  // The oldest, or null.
  const Receive* Next();
  // Gives the oldest its outcome.
  void Complete(Completion completion, std::vector<Completion>& out);
  // For a QP that has failed. The oldest gets `first`.
  void Flush(Qpn qpn, WorkStatus first, std::vector<Completion>& out);

 private:
  SharedReceives* const shared_;
  const uint32_t domain_;
  const uint32_t depth_;
  const uint32_t max_sges_;
  ReceiveNumber posted_;
  Fifo<Receive> own_;
};

}  // namespace mrc::message

#endif  // MRC_MESSAGE_RECEIVES_H_
