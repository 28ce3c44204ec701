#include "message/receives.h"

#include <algorithm>
#include <utility>

namespace mrc::message {
namespace {

PostResult Append(const ReceiveRequest& request, uint32_t depth,
                  uint32_t max_sges, Fifo<Receive>& queue) {
  if (request.buffers.size() > max_sges) return PostResult::kTooManySges;
  if (queue.size() >= depth) return PostResult::kQueueFull;
  Receive receive{request.id, {request.buffers.begin(), request.buffers.end()}};
  queue.Push() = std::move(receive);
  return PostResult::kOk;
}

}  // namespace

bool Scatter(std::span<const Sge> list, uint64_t offset, uint64_t size,
             const RegionTable& regions, uint32_t domain,
             Inbox::Targets& targets) {
  for (const Sge& sge : list) {
    if (size == 0) break;
    if (offset >= sge.length) {
      offset -= sge.length;
      continue;
    }
    const uint64_t address = sge.address + offset;
    const auto part =
        static_cast<uint32_t>(std::min(sge.length - offset, size));
    const Region* region = regions.Find(sge.key, domain, address, part);
    if (region == nullptr || !region->local_write) return false;
    targets.push_back({region, address, part});
    size -= part;
    offset = 0;
  }
  return size == 0;
}

SharedReceives::Limits SharedReceives::limits() const {
  const std::lock_guard lock(mutex_);
  return limits_;
}

bool SharedReceives::Resize(uint32_t depth) {
  const std::lock_guard lock(mutex_);
  if (depth < receives_.size()) return false;
  limits_.depth = depth;
  return true;
}

void SharedReceives::SetLow(uint32_t low) {
  const std::lock_guard lock(mutex_);
  limits_.low = low;
}

PostResult SharedReceives::Post(const ReceiveRequest& request) {
  const std::lock_guard lock(mutex_);
  return Append(request, limits_.depth, limits_.max_sges, receives_);
}

bool SharedReceives::empty() const {
  const std::lock_guard lock(mutex_);
  return receives_.empty();
}

bool SharedReceives::Take(Receive& receive) {
  std::unique_lock lock(mutex_);
  if (receives_.empty()) return false;
  receive = std::move(receives_.front());
  receives_.Pop();
  if (receives_.size() >= limits_.low) return true;
  limits_.low = 0;
  lock.unlock();
  on_low_();
  return true;
}

void SharedReceives::GiveBack(Receive& receive) {
  const std::lock_guard lock(mutex_);
  receives_.PushFront() = std::move(receive);
}

Receives::Receives(const QueueConfig& queues, const Setup& setup)
    : shared_(setup.shared),
      domain_(shared() ? shared_->domain() : queues.domain),
      depth_(queues.receive_depth),
      max_sges_(setup.max_receive_sges),
      posted_(setup.first_receive) {}

Receives::~Receives() {
  try {
    if (shared() && !empty()) shared_->GiveBack(own_.front());
  } catch (const std::bad_alloc&) {
    // It is lost, as on a NIC.
  }
}

PostResult Receives::Post(const ReceiveRequest& request) {
  assert(!shared());
  const PostResult result = Append(request, depth_, max_sges_, own_);
  if (result == PostResult::kOk) ++posted_;
  return result;
}

const Receive* Receives::Next() {
  if (!empty()) return &own_.front();
  Receive receive;
  if (!shared() || !shared_->Take(receive)) return nullptr;
  ++posted_;
  return &(own_.Push() = std::move(receive));
}

void Receives::Complete(Completion completion, std::vector<Completion>& out) {
  completion.id = own_.front().id;
  completion.is_receive = true;
  out.push_back(completion);
  own_.Pop();
}

void Receives::Flush(Qpn qpn, WorkStatus first, std::vector<Completion>& out) {
  while (!empty()) {
    Complete({.qpn = qpn,
              .status = std::exchange(first, WorkStatus::kFlushed),
              .operation = Operation::kSend},
             out);
  }
}

}  // namespace mrc::message
