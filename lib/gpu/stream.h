// A stream that waits for no other, not even for the program's default stream.

#ifndef MRC_GPU_STREAM_H_
#define MRC_GPU_STREAM_H_

#include <memory>
#include <span>
#include <vector>

#include "gpu/context.h"
#include "gpu/crc_kernel.h"

namespace mrc::cuda {

struct Copy {
  DevicePtr to;
  DevicePtr from;
  size_t size;
};

// Any one thread at a time may use it. Only Synchronize waits for the GPU.
class Stream {
 public:
  // `context` must outlive it.
  static absl::StatusOr<std::unique_ptr<Stream>> Create(const Context& context,
                                                        size_t events = 0);
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  // The copies follow all that was queued before, but not one another. One
  // that is refused does not stop the rest.
  Result Queue(std::span<const Copy> copies);
  // The jobs are in pinned memory.
  Result Queue(std::span<CrcJob> jobs);

  Result Record(size_t event);
  // kNotReady until all that was queued before Record has finished.
  Result Query(size_t event);
  Result Synchronize();

  const Context& context() const { return context_; }

 private:
  explicit Stream(const Context& context);
  bool QueueAsOne(std::span<const Copy> copies);

  const Context& context_;
  const Driver& driver_;
  StreamHandle handle_ = nullptr;
  std::vector<EventHandle> events_;
  std::vector<DevicePtr> targets_;
  std::vector<DevicePtr> sources_;
  std::vector<size_t> sizes_;
};

}  // namespace mrc::cuda

#endif  // MRC_GPU_STREAM_H_
