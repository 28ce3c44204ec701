// Batches of work that may each span several GPUs, and that finish in order.

#ifndef MRC_GPU_PIPELINE_H_
#define MRC_GPU_PIPELINE_H_

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "base/log.h"
#include "gpu/stream.h"

namespace mrc::cuda {

class Pipeline {
 public:
  // The most batches in flight, and the events that each stream needs.
  static constexpr size_t kDepth = 32;

  struct Outcome {
    uint64_t tag;
    bool ok;
  };

  explicit Pipeline(Logger logger) : logger_(std::move(logger)) {}
  void AddStream(std::unique_ptr<Stream> stream);

  // These add to the open batch, and require fewer than kDepth in flight. Work
  // in one context is done in order, except for the copies between two calls
  // of Barrier.
  void Add(const Context& context, const Copy& copy);
  void Add(const Context& context, std::span<CrcJob> jobs);
  void Barrier();
  void EndBatch(uint64_t tag);

  // The oldest batch, if it has finished.
  std::optional<Outcome> TakeFinished();
  size_t in_flight() const { return ended_ - taken_; }

 private:
  struct Batch {
    uint64_t tag = 0;
    uint64_t contexts = 0;  // A bit for each that has yet to finish.
    bool ok = true;
  };

  Stream& Use(const Context& context);
  void Note(Result result, const Stream& stream, Batch& batch);

  const Logger logger_;
  std::array<std::unique_ptr<Stream>, Context::kMaxIndex> streams_;
  std::array<Batch, kDepth> batches_;
  size_t ended_ = 0;
  size_t taken_ = 0;
  Batch open_;
  // Not yet queued, and all for `copying_`.
  std::vector<Copy> copies_;
  const Context* copying_ = nullptr;
  Result last_logged_ = kSuccess;
};

}  // namespace mrc::cuda

#endif  // MRC_GPU_PIPELINE_H_
