// Reaches rdma-core's libraries, for the devices that are not ours.

#ifndef MRC_API_FORWARD_H_
#define MRC_API_FORWARD_H_

#include <dlfcn.h>

#include <cstring>

namespace mrc::api {

// By handle, since RTLD_NEXT misses a library that was loaded before us. Not by
// dlopen, which under mrc_run would give this one. Null if there is none.
template <const char* kLibrary>
void* RealSymbol(const char* name) {
  static void* const library = dlmopen(LM_ID_BASE, kLibrary, RTLD_LAZY);
  return library != nullptr ? dlsym(library, name) : nullptr;
}

// Whether the code at `address` is of a library whose path has `name` in it.
inline bool IsIn(const char* name, const void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 && info.dli_fname != nullptr &&
         std::strstr(info.dli_fname, name) != nullptr;
}

inline constexpr char kVerbsLibrary[] = "libibverbs.so.1";
inline constexpr char kCmLibrary[] = "librdmacm.so.1";

}  // namespace mrc::api

// libibverbs's function of this name, and librdmacm's.
#define MRC_REAL(name)                 \
  reinterpret_cast<decltype(&(name))>( \
      ::mrc::api::RealSymbol<::mrc::api::kVerbsLibrary>(#name))
#define MRC_REAL_CM(name)              \
  reinterpret_cast<decltype(&(name))>( \
      ::mrc::api::RealSymbol<::mrc::api::kCmLibrary>(#name))

#endif  // MRC_API_FORWARD_H_
