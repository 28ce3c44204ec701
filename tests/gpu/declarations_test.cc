// Our declarations of the driver's API against the toolkit's. Most of it is
// done once this has compiled.

#include <cudaTypedefs.h>
#include <dlfcn.h>
#include <gtest/gtest.h>

#include <cstddef>
#include <string>
#include <type_traits>

#include "gpu/gpu.h"

namespace mrc::cuda {
namespace {

// Our name for each type of theirs.
template <typename T>
struct Ours {
  using Type = std::conditional_t<std::is_enum_v<T>, int, T>;
};
template <typename T>
using OursFor = typename Ours<T>::Type;
template <typename T>
struct Ours<T*> {
  using Type = OursFor<T>*;
};
template <typename T>
struct Ours<const T> {
  using Type = const OursFor<T>;
};
template <typename R, typename... Parameters>
struct Ours<R (*)(Parameters...)> {
  using Type = OursFor<R> (*)(OursFor<Parameters>...);
};
#define MRC_CUDA_TYPE(Theirs, Mine)                \
  template <>                                      \
  struct Ours<Theirs> {                            \
    static_assert(sizeof(Theirs) == sizeof(Mine)); \
    using Type = Mine;                             \
  }
MRC_CUDA_TYPE(CUdeviceptr, DevicePtr);
MRC_CUDA_TYPE(CUcontext, ContextHandle);
MRC_CUDA_TYPE(CUstream, StreamHandle);
MRC_CUDA_TYPE(CUevent, EventHandle);
MRC_CUDA_TYPE(CUmodule, ModuleHandle);
MRC_CUDA_TYPE(CUfunction, KernelHandle);
MRC_CUDA_TYPE(CUmemcpyAttributes, CopyAttributes);
MRC_CUDA_TYPE(CUmemLocation, Location);
MRC_CUDA_TYPE(CUmemAccessDesc, AccessGrant);
MRC_CUDA_TYPE(CUmemAllocationProp, PhysicalProperties);

static_assert(offsetof(CUmemLocation, id) == offsetof(Location, ordinal) &&
              offsetof(CUmemAccessDesc, flags) ==
                  offsetof(AccessGrant, access) &&
              offsetof(CUmemAllocationProp, location) ==
                  offsetof(PhysicalProperties, location));
static_assert(offsetof(CUmemcpyAttributes, srcAccessOrder) ==
                  offsetof(CopyAttributes, source_order) &&
              offsetof(CUmemcpyAttributes, flags) ==
                  offsetof(CopyAttributes, flags));

#define MRC_CUDA_SAME_VALUE(name, theirs, value) static_assert(theirs == name);
MRC_CUDA_CONSTANTS(MRC_CUDA_SAME_VALUE)

// NOLINTBEGIN(bugprone-macro-parentheses)
#define MRC_CUDA_SAME_TYPE(name, suffix, version, parameters) \
  static_assert(                                              \
      std::is_same_v<OursFor<PFN_##name##_v##version>, Result(*) parameters>);
// NOLINTEND(bugprone-macro-parentheses)
MRC_CUDA_CALLS(MRC_CUDA_SAME_TYPE)
MRC_CUDA_NEWER_CALLS(MRC_CUDA_SAME_TYPE)

#define MRC_CUDA_TEXT(name) #name

// cuda.h makes each name a macro for the symbol that is current.
TEST(CudaDeclarations, NameTheSymbolsOfTheHeader) {
#define MRC_CUDA_SAME_SYMBOL(name, suffix, version, parameters)   \
  if (std::string(#name) != "cuCtxCreate") { /* It is _v4 now. */ \
    EXPECT_STREQ(#name #suffix, MRC_CUDA_TEXT(name));             \
  }
  MRC_CUDA_CALLS(MRC_CUDA_SAME_SYMBOL)
  MRC_CUDA_NEWER_CALLS(MRC_CUDA_SAME_SYMBOL)
}

TEST(CudaDeclarations, AreAllInTheToolkitsStubOfTheDriver) {
  test::Cuda();  // First, or the stub would answer to its name.
  void* stub = dlopen(MRC_CUDA_STUB, RTLD_LAZY | RTLD_LOCAL);
  if (stub == nullptr) GTEST_SKIP() << "there is no " << MRC_CUDA_STUB;
#define MRC_CUDA_EXPORTED(name, suffix, version, parameters) \
  EXPECT_NE(dlsym(stub, #name #suffix), nullptr) << #name;
  MRC_CUDA_CALLS(MRC_CUDA_EXPORTED)
  MRC_CUDA_NEWER_CALLS(MRC_CUDA_EXPORTED)
}

}  // namespace
}  // namespace mrc::cuda
