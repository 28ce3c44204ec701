#include "gpu/stream.h"

#include <atomic>
#include <cassert>

namespace mrc::cuda {
namespace {

// The driver clamps this to the highest that it has.
constexpr int kTopPriority = -100;
constexpr size_t kLeastForOneCall = 4;

}  // namespace

Stream::Stream(const Context& context)
    : context_(context), driver_(context.driver()) {}

absl::StatusOr<std::unique_ptr<Stream>> Stream::Create(const Context& context,
                                                       size_t events) {
  std::unique_ptr<Stream> stream(new Stream(context));
  const Driver& driver = context.driver();
  const Scope scope = context.Enter();
  Result result = driver.cuStreamCreateWithPriority(
      &stream->handle_, kStreamNonBlocking, kTopPriority);
  while (result == kSuccess && stream->events_.size() < events) {
    EventHandle event = nullptr;
    result = driver.cuEventCreate(&event, kEventDisableTiming);
    if (result == kSuccess) stream->events_.push_back(event);
  }
  if (result == kSuccess) return stream;
  return driver.Check(result,
                      absl::StrCat("no stream on GPU ", context.ordinal()));
}

Stream::~Stream() {
  if (handle_ == nullptr) return;
  const Scope scope = context_.Enter();
  driver_.cuStreamSynchronize(handle_);
  for (EventHandle event : events_) driver_.cuEventDestroy(event);
  driver_.cuStreamDestroy(handle_);
}

Result Stream::Queue(std::span<const Copy> copies) {
  const Scope scope = context_.Enter();
  if (QueueAsOne(copies)) return kSuccess;
  Result result = kSuccess;
  for (const Copy& copy : copies) {
    const Result one =
        driver_.cuMemcpyAsync(copy.to, copy.from, copy.size, handle_);
    if (one != kSuccess) result = one;
  }
  context_.copy_calls.fetch_add(copies.size(), std::memory_order_relaxed);
  return result;
}

// The driver may do a batch with a kernel. In the program's context that could
// wait for ever, for a multiprocessor.
bool Stream::QueueAsOne(std::span<const Copy> copies) {
  if (copies.size() < kLeastForOneCall ||
      driver_.cuMemcpyBatchAsync == nullptr ||
      context_.kind() != Context::Kind::kOwn) {
    return false;
  }
  targets_.clear();
  sources_.clear();
  sizes_.clear();
  for (const Copy& copy : copies) {
    targets_.push_back(copy.to);
    sources_.push_back(copy.from);
    sizes_.push_back(copy.size);
  }
  CopyAttributes attributes{.source_order = kSourceInStreamOrder,
                            .flags = kOverlapWithCompute};
  size_t first = 0;
  context_.copy_calls.fetch_add(1, std::memory_order_relaxed);
  return driver_.cuMemcpyBatchAsync(targets_.data(), sources_.data(),
                                    sizes_.data(), copies.size(), &attributes,
                                    &first, 1, handle_) == kSuccess;
}

Result Stream::Queue(std::span<CrcJob> jobs) {
  assert(context_.crc_kernel() != nullptr);
  const Scope scope = context_.Enter();
  CrcJob* first = jobs.data();
  void* arguments[] = {&first};
  context_.launches.fetch_add(1, std::memory_order_relaxed);
  return driver_.cuLaunchKernel(
      context_.crc_kernel(), static_cast<unsigned>(jobs.size()), 1, 1,
      kCrcThreads, 1, 1, 0, handle_, arguments, nullptr);
}

Result Stream::Record(size_t event) {
  const Scope scope = context_.Enter();
  return driver_.cuEventRecord(events_[event], handle_);
}

Result Stream::Query(size_t event) {
  const Scope scope = context_.Enter();
  return driver_.cuEventQuery(events_[event]);
}

Result Stream::Synchronize() {
  const Scope scope = context_.Enter();
  return driver_.cuStreamSynchronize(handle_);
}

}  // namespace mrc::cuda
