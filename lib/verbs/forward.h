// Reaches the real libibverbs, for the devices that are not ours.

#ifndef MRC_VERBS_FORWARD_H_
#define MRC_VERBS_FORWARD_H_

#include <dlfcn.h>
#include <infiniband/verbs.h>

namespace mrc::verbs {

// By handle, since RTLD_NEXT misses a libibverbs that was loaded before us.
// This library depends on it, so it is always there.
inline void* RealSymbol(const char* name) {
  static void* const library = dlopen("libibverbs.so.1", RTLD_LAZY);
  return dlsym(library, name);
}

}  // namespace mrc::verbs

// libibverbs's function of this name.
#define MRC_REAL(name) \
  reinterpret_cast<decltype(&(name))>(::mrc::verbs::RealSymbol(#name))

#endif  // MRC_VERBS_FORWARD_H_
