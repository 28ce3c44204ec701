#include "gpu/pipeline.h"

#include <bit>
#include <cassert>
#include <utility>

namespace mrc::cuda {

void Pipeline::AddStream(std::unique_ptr<Stream> stream) {
  const int index = stream->context().index();
  streams_[index] = std::move(stream);
}

Stream& Pipeline::Use(const Context& context) {
  assert(streams_[context.index()] != nullptr);
  open_.contexts |= uint64_t{1} << context.index();
  return *streams_[context.index()];
}

void Pipeline::Add(const Context& context, const Copy& copy) {
  if (copying_ != &context) Barrier();
  copying_ = &context;
  copies_.push_back(copy);
}

void Pipeline::Add(const Context& context, std::span<CrcJob> jobs) {
  Barrier();
  Stream& stream = Use(context);
  Note(stream.Queue(jobs), stream, open_);
}

void Pipeline::Barrier() {
  if (copies_.empty()) return;
  Stream& stream = Use(*copying_);
  Note(stream.Queue(copies_), stream, open_);
  copies_.clear();
}

void Pipeline::EndBatch(uint64_t tag) {
  Barrier();
  const size_t slot = ended_++ % kDepth;
  for (uint64_t left = open_.contexts; left != 0; left &= left - 1) {
    Stream& stream = *streams_[std::countr_zero(left)];
    Note(stream.Record(slot), stream, open_);
  }
  open_.tag = tag;
  batches_[slot] = std::exchange(open_, {});
}

std::optional<Pipeline::Outcome> Pipeline::TakeFinished() {
  if (in_flight() == 0) return std::nullopt;
  const size_t slot = taken_ % kDepth;
  Batch& batch = batches_[slot];
  for (; batch.contexts != 0; batch.contexts &= batch.contexts - 1) {
    Stream& stream = *streams_[std::countr_zero(batch.contexts)];
    const Result result = stream.Query(slot);
    if (result == kNotReady) return std::nullopt;
    Note(result, stream, batch);
  }
  ++taken_;
  return Outcome{batch.tag, batch.ok};
}

void Pipeline::Note(Result result, const Stream& stream, Batch& batch) {
  if (result == kSuccess) return;
  batch.ok = false;
  if (std::exchange(last_logged_, result) == result) return;
  const Context& context = stream.context();
  logger_.Log(LogLevel::kError, "GPU ", context.ordinal(), ": ",
              context.driver().Check(result, "a transfer failed").message(),
              "; check that no memory was freed while it was registered");
}

}  // namespace mrc::cuda
