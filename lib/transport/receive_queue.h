// Posted receives. MRC uses them only to report immediates.

#ifndef MRC_TRANSPORT_RECEIVE_QUEUE_H_
#define MRC_TRANSPORT_RECEIVE_QUEUE_H_

#include <cstdint>
#include <vector>

#include "transport/work.h"

namespace mrc {

class ReceiveQueue {
 public:
  explicit ReceiveQueue(uint32_t depth) : ids_(depth) {}

  PostResult Post(uint64_t id) {
    if (size_ == ids_.size()) return PostResult::kQueueFull;
    ids_[(head_ + size_++) % ids_.size()] = id;
    return PostResult::kOk;
  }

  // Uses the oldest receive for `completion`. False if none is posted.
  bool Complete(Completion completion) {
    if (size_ == 0) return false;
    completion.id = ids_[head_];
    completion.is_receive = true;
    completed_.push_back(completion);
    if (++head_ == ids_.size()) head_ = 0;
    --size_;
    return true;
  }

  void Clear() {
    size_ = 0;
    completed_.clear();
  }

  // For the engine to take, and clear.
  std::vector<Completion>& completed() { return completed_; }

 private:
  std::vector<uint64_t> ids_;
  size_t head_ = 0;
  size_t size_ = 0;
  std::vector<Completion> completed_;
};

}  // namespace mrc

#endif  // MRC_TRANSPORT_RECEIVE_QUEUE_H_
