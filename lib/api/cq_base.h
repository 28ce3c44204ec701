// Completion queues and their channels, as both mrc.h and verbs have them.

#ifndef MRC_API_CQ_BASE_H_
#define MRC_API_CQ_BASE_H_

#include <infiniband/verbs.h>

#include <atomic>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"
#include "api/owner.h"
#include "engine/completion_queue.h"

namespace mrc::api {

class ChannelBase : public Handle {
 public:
  ChannelBase(Owner& owner, std::unique_ptr<EventQueue> events)
      : owner_(&owner), events_(std::move(events)) {}

  const Owner* owner() const { return owner_.get(); }
  // The source of each event is a CqBase.
  EventQueue& events() const { return *events_; }

 protected:
  ~ChannelBase() = default;

 private:
  const Use<Owner> owner_;
  const std::unique_ptr<EventQueue> events_;
};

class CqBase : public Handle, public EventSource {
 public:
  // Whether the constructor may be given these.
  static absl::Status Check(const Owner& owner, int64_t entries,
                            const ChannelBase* channel, int64_t vector);
  CqBase(Owner& owner, int entries, ChannelBase* channel, int vector);

  const Owner* owner() const { return owner_.get(); }
  CompletionQueue& queue() { return queue_; }
  // For the QPs that receive on it, if the program has chosen.
  std::optional<int> engine() const {
    return owner_->chooses_engines ? std::optional(vector_) : std::nullopt;
  }

  // Returns how many it wrote to `wc`.
  absl::StatusOr<int> Poll(int most, ibv_wc* wc);
  void Arm(bool solicited_only) {
    owner_->device().Arm(queue_, solicited_only);
  }

 protected:
  ~CqBase();

 private:
  const Use<Owner> owner_;
  const Use<ChannelBase> channel_;
  const int vector_;
  std::atomic<bool> overflowed_ = false;
  CompletionQueue queue_;
};

}  // namespace mrc::api

#endif  // MRC_API_CQ_BASE_H_
