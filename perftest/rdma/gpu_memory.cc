#include "rdma/gpu_memory.h"

#include <cerrno>

#include "base/error.h"

namespace mrc::perf {

absl::StatusOr<std::unique_ptr<GpuMemory>> GpuMemory::Allocate(
    const DeviceChoice& choice, size_t size) {
  const absl::StatusOr<cuda::Driver> driver = cuda::Driver::Start();
  if (!driver.ok()) return driver.status();
  std::unique_ptr<GpuMemory> memory(new GpuMemory(*driver, size));
  absl::Status status = memory->FindGpu(choice);
  if (!status.ok()) return status;
  status = driver->Check(
      driver->cuDevicePrimaryCtxRetain(&memory->context_, memory->device_),
      "the GPU cannot be used");
  if (!status.ok()) return status;

  const cuda::Scope scope(*driver, memory->context_);
  status = driver->Check(driver->cuMemAlloc(&memory->address_, size),
                         absl::StrCat("cannot allocate ", size >> 20,
                                      " MiB on the GPU; lower -s or -q"));
  if (!status.ok()) return status;
  return memory;
}

absl::Status GpuMemory::FindGpu(const DeviceChoice& choice) {
  if (!choice.gpu_bus_id.empty()) {
    return driver_.Check(
        driver_.cuDeviceGetByPCIBusId(&device_, choice.gpu_bus_id.c_str()),
        absl::StrCat("there is no GPU at ", choice.gpu_bus_id));
  }
  if (driver_.cuDeviceGet(&device_, choice.gpu) == cuda::kSuccess) {
    return absl::OkStatus();
  }
  int count = 0;
  driver_.cuDeviceGetCount(&count);
  return Error(ENODEV, "there is no GPU ", choice.gpu,
               "; --use_cuda takes 0 to ", count - 1, " here");
}

GpuMemory::~GpuMemory() {
  if (context_ == nullptr) return;
  if (address_ != 0) {
    const cuda::Scope scope(driver_, context_);
    driver_.cuMemFree(address_);
  }
  driver_.cuDevicePrimaryCtxRelease(device_);
}

absl::StatusOr<int> GpuMemory::ExportDmabuf() const {
  if (driver_.cuMemGetHandleForAddressRange == nullptr) {
    return Error(ENOTSUP, "--use_cuda_dmabuf needs a driver for CUDA 11.7");
  }
  const cuda::Scope scope(driver_, context_);
  int fd = -1;
  const absl::Status status =
      driver_.Check(driver_.cuMemGetHandleForAddressRange(
                        &fd, address_, size_, cuda::kHandleDmabuf, 0),
                    "the GPU exports no dma-buf; leave out --use_cuda_dmabuf");
  if (!status.ok()) return status;
  return fd;
}

absl::Status GpuMemory::Copy(uint8_t* to, const uint8_t* from,
                             size_t size) const {
  const cuda::Scope scope(driver_, context_);
  cuda::Result result =
      driver_.cuMemcpy(cuda::AddressOf(to), cuda::AddressOf(from), size);
  // A copy from pageable memory may return early.
  if (result == cuda::kSuccess) result = driver_.cuStreamSynchronize(nullptr);
  return driver_.Check(result, "cuMemcpy");
}

}  // namespace mrc::perf
