#include "gpu/reader.h"

#include <algorithm>
#include <utility>

namespace mrc::cuda {
namespace {

// Sending starts once a batch has finished, so a batch is not to take long.
constexpr size_t kMaxReadBytes = 512 << 10;
// Small requests gather while this many batches are under way.
constexpr size_t kEnoughReads = 2;
// Copying so many bytes in vain costs less than another copy.
constexpr size_t kMaxGap = 1024;
constexpr size_t kLeastGeneration = 64 << 10;

}  // namespace

Reader::Reader(Pinned ring, const Logger& logger)
    : ring_(std::move(ring)), pipeline_(logger) {}

std::optional<Reader::Ticket> Reader::Fetch(const Region& region,
                                            uint64_t address, uint32_t size,
                                            uint32_t crc_stride) {
  const Ticket aligned = head_ + -head_ % alignof(CrcJob);
  Request request{region.gpu, region.gpu->address + (address - region.iova),
                  size, crc_stride, aligned};
  if (const std::optional<Ticket> ticket = JoinLast(request)) return ticket;
  if (request.ticket / kPinnedBytes != (request.End() - 1) / kPinnedBytes) {
    request.ticket += -request.ticket % kPinnedBytes;
  }
  if (!GrowTo(request.End())) return std::nullopt;
  waiting_.push_back(request);
  return request.ticket;
}

// Only a copy that has not started will do: the memory may have changed since.
std::optional<Reader::Ticket> Reader::JoinLast(const Request& request) {
  if (waiting_.empty()) return std::nullopt;
  Request& last = waiting_.back();
  const uint64_t offset = request.address - last.address;
  if (last.memory != request.memory || last.crc_stride != 0 ||
      request.crc_stride != 0 || offset > last.size + kMaxGap) {
    return std::nullopt;
  }
  const uint64_t size = std::max<uint64_t>(last.size, offset + request.size);
  if (size > kMaxReadBytes ||
      last.ticket % kPinnedBytes + size > kPinnedBytes ||
      !GrowTo(last.ticket + size)) {
    return std::nullopt;
  }
  last.size = static_cast<uint32_t>(size);
  return last.ticket + offset;
}

bool Reader::GrowTo(Ticket head) {
  while (head - evicted_ > kPinnedBytes) {
    if (generations_.empty() ||
        now_ - generations_.front().finished < kLeastStay) {
      return false;
    }
    evicted_ = generations_.front().end;
    generations_.pop_front();
  }
  head_ = head;
  return true;
}

Reader::State Reader::StateOf(Ticket ticket) const {
  if (ticket >= finished_) return State::kPending;
  if (ticket < evicted_) return State::kEvicted;
  if (ticket >= failed_below_) return State::kReady;
  return std::ranges::upper_bound(generations_, ticket, {}, &Generation::end)
                 ->ok
             ? State::kReady
             : State::kFailed;
}

void Reader::Poll(Instant now) {
  now_ = now;
  while (const auto outcome = pipeline_.TakeFinished()) OnFinished(*outcome);

  size_t started = 0;
  while (started != waiting_.size() &&
         pipeline_.in_flight() < Pipeline::kDepth &&
         (pipeline_.in_flight() < kEnoughReads ||
          head_ - waiting_[started].ticket >= kMaxReadBytes)) {
    started += StartBatch(std::span(waiting_).subspan(started));
  }
  waiting_.erase(waiting_.begin(),
                 waiting_.begin() + static_cast<ptrdiff_t>(started));
}

void Reader::OnFinished(const Pipeline::Outcome& outcome) {
  Generation next{std::exchange(finished_, outcome.tag), outcome.tag, now_,
                  outcome.ok};
  if (!outcome.ok) failed_below_ = finished_;
  if (!generations_.empty() && generations_.back().ok == outcome.ok &&
      generations_.back().end - generations_.back().begin < kLeastGeneration) {
    next.begin = generations_.back().begin;
    generations_.pop_back();
  }
  generations_.push_back(next);
}

// Takes the first few requests, and returns how many.
size_t Reader::StartBatch(std::span<const Request> requests) {
  // Jobs that follow one another in the ring share a launch.
  std::span<CrcJob> jobs;
  const Context* jobs_context = nullptr;
  const auto launch = [&] {
    if (!jobs.empty()) pipeline_.Add(*jobs_context, std::exchange(jobs, {}));
  };

  size_t count = 0;
  for (const Request& request : requests) {
    if (count != 0 && request.End() - requests[0].ticket > kMaxReadBytes) break;
    ++count;
    const Context& context = *request.memory->context;
    if (request.crc_stride == 0) {
      pipeline_.Add(context, Copy{AddressOf(At(request.ticket)),
                                  request.address, request.size});
      continue;
    }
    CrcJob* const first = JobsAt(request.ticket);
    for (uint32_t run = 0; run < request.Runs(); ++run) {
      const uint32_t offset = run * request.crc_stride;
      first[run] = {request.address + offset,
                    std::min(request.crc_stride, request.size - offset), 0};
    }
    if (jobs_context != &context || jobs.data() + jobs.size() != first)
      launch();
    jobs = {first - jobs.size(), jobs.size() + request.Runs()};
    jobs_context = &context;
  }
  launch();
  pipeline_.EndBatch(requests[count - 1].End());
  return count;
}

}  // namespace mrc::cuda
