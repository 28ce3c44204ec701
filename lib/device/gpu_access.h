// What a device needs to reach GPUs: a context on each, and a placer and a
// reader for each engine. All is made at registration, since it may wait for
// running kernels, and lasts until the device closes. Thread-safe.

#ifndef MRC_DEVICE_GPU_ACCESS_H_
#define MRC_DEVICE_GPU_ACCESS_H_

#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "base/counters.h"
#include "gpu/placer.h"
#include "gpu/pointer.h"
#include "gpu/reader.h"

namespace mrc {

class Worker;

class GpuAccess {
 public:
  // The workers must be gone before it is destroyed.
  GpuAccess(std::span<const std::unique_ptr<Worker>> workers,
            bool primary_context, Logger logger);
  ~GpuAccess();

  // A context from which the memory can be copied, and that every engine is
  // ready to use.
  absl::StatusOr<const cuda::Context*> Reach(const cuda::Pointer& pointer);
  // An error unless the CRC kernel is loaded, is right, and can read it.
  absl::Status PrepareCrcs(const cuda::Memory& memory);

  // Nothing unless a GPU has been reached.
  void AppendCounters(std::vector<NamedCounter>& out) const;

 private:
  struct Gpu {
    std::unique_ptr<cuda::Context> context;
    // For trials at registration.
    cuda::Pinned scratch{nullptr, {}};
    std::unique_ptr<cuda::Stream> stream;
    bool has_kernel = false;
  };
  struct Stages {
    std::unique_ptr<cuda::Placer> placer;
    std::unique_ptr<cuda::Reader> reader;
  };

  absl::StatusOr<const cuda::Context*> Try(const cuda::Pointer& pointer,
                                           cuda::Context::Kind kind);
  absl::Status Open(const cuda::Pointer& pointer, cuda::Context::Kind kind);
  absl::Status Equip(const cuda::Context& context);

  const std::span<const std::unique_ptr<Worker>> workers_;
  const bool primary_context_;
  const Logger logger_;
  // The driver may block for long, so counters have a lock of their own.
  // Changing `gpus_` takes both.
  std::mutex mutex_;
  mutable std::mutex counters_mutex_;
  std::vector<std::unique_ptr<Gpu>> gpus_;  // By their contexts' indices.
  std::vector<Stages> stages_;              // For each engine, or none.
};

}  // namespace mrc

#endif  // MRC_DEVICE_GPU_ACCESS_H_
