#include "gpu/driver.h"

#include <dlfcn.h>
#include <link.h>

#include <atomic>
#include <cerrno>

#include "base/error.h"

namespace mrc::cuda {
namespace {

constexpr char kLibrary[] = "libcuda.so.1";

template <typename Function>
bool Bind(void* library, const char* symbol, Function*& function) {
  function = reinterpret_cast<Function*>(dlsym(library, symbol));
  return function != nullptr;
}

absl::StatusOr<Driver> BindAll(void* library) {
  Driver driver;
  const char* missing = nullptr;
#define MRC_CUDA_REQUIRE(name, suffix, version, parameters) \
  if (!Bind(library, #name #suffix, driver.name)) missing = #name #suffix;
#define MRC_CUDA_IF_THERE(name, suffix, version, parameters) \
  Bind(library, #name #suffix, driver.name);
  MRC_CUDA_CALLS(MRC_CUDA_REQUIRE)
  MRC_CUDA_NEWER_CALLS(MRC_CUDA_IF_THERE)
  if (missing == nullptr) return driver;
  return Error(ENOTSUP, kLibrary, " has no ", missing,
               "; install a driver for CUDA 11 or later");
}

// How many libraries the process has ever loaded.
uint64_t CountLoads() {
  uint64_t loads = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* out) {
        *static_cast<uint64_t*>(out) = info->dlpi_adds;
        return 1;
      },
      &loads);
  return loads;
}

}  // namespace

absl::StatusOr<Driver> Driver::Start() {
  void* library = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    return Error(ENODEV, "cannot load the CUDA driver (", dlerror(),
                 "); install NVIDIA's driver, or use host memory");
  }
  absl::StatusOr<Driver> driver = BindAll(library);
  if (!driver.ok()) return driver;
  const absl::Status status = driver->Check(driver->cuInit(0), "cuInit");
  if (!status.ok()) return status;
  return driver;
}

std::optional<Driver> Driver::OfProgram() {
  // For a library that is not loaded, dlopen searches the file system.
  static std::atomic<uint64_t> absent_at = 0;
  const uint64_t loads = CountLoads();
  if (loads == absent_at) return std::nullopt;
  void* library = dlopen(kLibrary, RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) {
    absent_at = loads;
    return std::nullopt;
  }
  const absl::StatusOr<Driver> driver = BindAll(library);
  if (!driver.ok()) return std::nullopt;
  return *driver;
}

absl::Status Driver::Check(Result result, absl::string_view action) const {
  if (result == kSuccess) return absl::OkStatus();
  const char* name = nullptr;
  if (cuGetErrorName(result, &name) != kSuccess) name = "CUDA error";
  return Error(EIO, action, ": ", name, " (", result, ")");
}

Scope::Scope(const Driver& driver, ContextHandle context)
    : driver_(driver),
      pushed_(driver.cuCtxPushCurrent(context) == kSuccess),
      relaxed_(driver) {}

Scope::~Scope() {
  ContextHandle ours = nullptr;
  if (pushed_) driver_.cuCtxPopCurrent(&ours);
}

}  // namespace mrc::cuda
