// Reaches a function of the C library that we stand in front of.

#ifndef MRC_VERBS_NEXT_H_
#define MRC_VERBS_NEXT_H_

#include <dlfcn.h>

#include <atomic>

namespace mrc::verbs {

// The C library's function, or another library's wrapper. A static variable's
// guard would hang if the allocator came back here from dlsym.
template <auto kOurs>
decltype(kOurs) Next(const char* name) {
  static constinit std::atomic<void*> next = nullptr;
  if (next == nullptr) {
    void* const found = dlsym(RTLD_NEXT, name);
    // There is no next if the C library was loaded ahead of us.
    next = found != nullptr ? found : dlsym(RTLD_DEFAULT, name);
  }
  return reinterpret_cast<decltype(kOurs)>(next.load());
}

}  // namespace mrc::verbs

#endif  // MRC_VERBS_NEXT_H_
