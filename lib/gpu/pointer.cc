#include "gpu/pointer.h"

#include <array>
#include <cerrno>

#include "base/error.h"

namespace mrc::cuda {
namespace {

// The least that cuMemMap maps.
constexpr DevicePtr kGranule = 2 << 20;

// All zero for an address that the driver does not know. The booleans are as
// wide as it could take them to be.
struct Attributes {
  ContextHandle context = nullptr;
  unsigned type = 0;
  unsigned managed = 0;
  int ordinal = 0;
  DevicePtr start = 0;
  size_t size = 0;
  unsigned mapped = 0;
};

Attributes AttributesOf(const Driver& driver, DevicePtr address) {
  Attributes found;
  std::array names = {kPointerContext, kPointerMemoryType, kPointerIsManaged,
                      kPointerOrdinal, kPointerRangeStart, kPointerRangeSize,
                      kPointerMapped};
  std::array<void*, names.size()> values = {
      &found.context, &found.type, &found.managed, &found.ordinal,
      &found.start,   &found.size, &found.mapped};
  // This fails if the program has not initialised the driver.
  return driver.cuPointerGetAttributes(names.size(), names.data(),
                                       values.data(), address) == kSuccess
             ? found
             : Attributes{};
}

bool SharesManagedMemory(const Driver& driver, int ordinal) {
  int device = 0;
  int concurrent = 1;
  if (driver.cuDeviceGet(&device, ordinal) == kSuccess) {
    driver.cuDeviceGetAttribute(&concurrent, kConcurrentManagedAccess, device);
  }
  return concurrent != 0;
}

// Drivers before CUDA 11.2 refuse the attribute, and have no pools.
bool IsFromPool(const Pointer& pointer) {
  int name = kPointerPool;
  void* pool = nullptr;
  void* value = &pool;
  pointer.driver.cuPointerGetAttributes(1, &name, &value, pointer.address);
  return pool != nullptr;
}

// Setting the flag again and again can deadlock the driver.
void MakeCurrentContextSynchronous(const Driver& driver) {
  unsigned flags = 0;
  if (driver.cuCtxGetFlags(&flags) == kSuccess &&
      (flags & kContextSyncMemops) == 0) {
    driver.cuCtxSetFlags(flags | kContextSyncMemops);
  }
}

// A reserved range may have holes, parts on other GPUs, and parts that its own
// GPU may not read or write.
absl::Status CheckParts(Pointer& pointer, size_t size) {
  const Location gpu{kLocationDevice, pointer.ordinal};
  // Its GPU can always use a pool's memory, though cuMemGetAccess says not.
  const bool pooled = IsFromPool(pointer);
  for (DevicePtr at = pointer.address; at < pointer.address + size;
       at = (at / kGranule + 1) * kGranule) {
    const Attributes part = AttributesOf(pointer.driver, at);
    if (part.mapped == 0 || part.ordinal != gpu.ordinal) {
      return Error(EFAULT, "the reserved range has no memory of GPU ",
                   gpu.ordinal, " at 0x", absl::Hex(at),
                   "; register only what is mapped");
    }
    uint64_t access = 0;
    if (pooled || pointer.driver.cuMemGetAccess(&access, &gpu, at) != kSuccess)
      continue;
    if (access == kAccessNone) {
      return Error(EFAULT, "GPU ", gpu.ordinal, " has no access to 0x",
                   absl::Hex(at), "; grant it with cuMemSetAccess");
    }
    if (access == kAccessRead) pointer.writable = false;
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::optional<Pointer>> FindPointer(DevicePtr address,
                                                   size_t size) {
  const std::optional<Driver> driver = Driver::OfProgram();
  if (!driver || size == 0) return std::nullopt;
  const Attributes found = AttributesOf(*driver, address);
  if (found.managed != 0) {
    if (SharesManagedMemory(*driver, found.ordinal)) return std::nullopt;
    return Error(ENOTSUP, "GPU ", found.ordinal,
                 " does not let the CPU touch managed memory while a kernel "
                 "runs; allocate with cudaMalloc or cudaMallocHost");
  }
  if (found.type != kMemoryTypeDevice) return std::nullopt;

  const size_t left = found.start + found.size - address;
  if (size > left) {
    return Error(EFAULT, "the allocation of GPU ", found.ordinal, " ends ",
                 left, " bytes after 0x", absl::Hex(address), ", not ", size,
                 "; register each allocation by itself");
  }
  Pointer pointer{*driver, address, found.ordinal, found.context};
  if (found.context == nullptr) {
    if (absl::Status status = CheckParts(pointer, size); !status.ok()) {
      return status;
    }
  }
  return pointer;
}

void MakeCopiesSynchronous(const Pointer& pointer) {
  const Driver& driver = pointer.driver;
  if (pointer.context != nullptr) {
    const Scope scope(driver, pointer.context);
    const unsigned on = 1;
    driver.cuPointerSetAttribute(&on, kPointerSyncMemops, pointer.address);
    return;
  }
  // Such memory has no attribute, so it is the contexts that may fill it: the
  // caller's, and its GPU's primary one.
  if (driver.cuCtxSetFlags == nullptr) return;
  const RelaxedCapture relaxed(driver);
  ContextHandle context = nullptr;
  if (driver.cuCtxGetCurrent(&context) == kSuccess && context != nullptr) {
    MakeCurrentContextSynchronous(driver);
  }
  int device = 0;
  unsigned flags = 0;
  int active = 0;
  if (driver.cuDeviceGet(&device, pointer.ordinal) != kSuccess ||
      driver.cuDevicePrimaryCtxGetState(device, &flags, &active) != kSuccess ||
      active == 0 ||
      driver.cuDevicePrimaryCtxRetain(&context, device) != kSuccess) {
    return;
  }
  {
    const Scope scope(driver, context);
    MakeCurrentContextSynchronous(driver);
  }
  driver.cuDevicePrimaryCtxRelease(device);
}

}  // namespace mrc::cuda
