// Memory for messages, registered with a device.

#ifndef MRC_PERFTEST_RDMA_BUFFER_H_
#define MRC_PERFTEST_RDMA_BUFFER_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "rdma/device.h"
#include "rdma/gpu_memory.h"

namespace mrc::perf {

class Buffer {
 public:
  // Takes the page faults now, before the clock starts.
  static absl::StatusOr<Buffer> Register(const Device& device, uint64_t size);

  // If it is on a GPU, only Fill and View may be given addresses within it.
  bool on_gpu() const { return gpu_ != nullptr; }
  uint8_t* data() const { return on_gpu() ? gpu_->data() : memory_.get(); }
  uint32_t lkey() const { return region_->lkey; }
  uint32_t rkey() const { return region_->rkey; }

  // Has `fill` write these bytes, or `copy`, which then replaces them.
  template <typename Filler>
  absl::Status Fill(std::span<uint8_t> bytes, std::vector<uint8_t>& copy,
                    const Filler& fill) const {
    if (!on_gpu()) {
      fill(bytes);
      return absl::OkStatus();
    }
    copy.resize(bytes.size());
    fill(std::span(copy));
    return gpu_->Copy(bytes.data(), copy.data(), bytes.size());
  }
  // These bytes, or `copy`, made to hold them.
  absl::StatusOr<std::span<const uint8_t>> View(
      std::span<const uint8_t> bytes, std::vector<uint8_t>& copy) const;

 private:
  struct Unmap {
    void operator()(uint8_t* memory) const;

    size_t size;
  };

  absl::Status AllocateOnHost(const DeviceChoice& choice, uint64_t size);
  absl::Status AllocateOnGpu(const DeviceChoice& choice, uint64_t size);
  absl::Status RegisterDmabuf(const Device& device, uint64_t size);

  std::unique_ptr<uint8_t, Unmap> memory_{nullptr, Unmap{0}};
  std::unique_ptr<GpuMemory> gpu_;
  Owned<ibv_mr> region_;
};

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_RDMA_BUFFER_H_
