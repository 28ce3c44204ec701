// Debian 12 compiles Abseil's static libraries for programs. The members for
// cords and hash tables reach thread-local variables in ways that do not work
// in a library that dlopen may load. This file defines what the rest needs of
// them, so the linker leaves them out.

#include <cstdio>

#include "absl/base/config.h"

// Asked for by name, so that the linker takes this file before those members.
extern "C" void MrcAbseilPic() {}

// An assertion in StrFormat takes `stderr` for a variable of its own module, so
// --wrap gives each module one.
extern "C" {
// NOLINTBEGIN(bugprone-reserved-identifier,misc-non-copyable-objects)
extern FILE _IO_2_1_stderr_;
__attribute__((visibility("hidden"))) FILE* __wrap_stderr = &_IO_2_1_stderr_;
// NOLINTEND(bugprone-reserved-identifier,misc-non-copyable-objects)
}

#if ABSL_LTS_RELEASE_VERSION == 20220623

#include <algorithm>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include "absl/container/internal/raw_hash_set.h"
#include "absl/strings/cord.h"

namespace absl {
ABSL_NAMESPACE_BEGIN

// Our only cords are the empty payloads of statuses. The first three are for
// long ones, and making any other cord fails to link.
void Cord::DestroyCordSlow() { std::abort(); }
void cord_internal::CordzInfo::MaybeTrackCordImpl(InlineData& /*cord*/,
                                                  const InlineData& /*source*/,
                                                  MethodIdentifier /*method*/) {
  std::abort();
}
bool Cord::EqualsImpl(const Cord& /*other*/, size_t /*size*/) const {
  std::abort();
}
void Cord::InlineRep::UnrefTree() {}
Cord::operator std::string() const { return {}; }

namespace container_internal {

constexpr ctrl_t kFree = ctrl_t::kEmpty;
alignas(16) ABSL_CONST_INIT const ctrl_t kEmptyGroup[16] = {ctrl_t::kSentinel,
                                                            kFree,
                                                            kFree,
                                                            kFree,
                                                            kFree,
                                                            kFree,
                                                            kFree,
                                                            kFree,
                                                            kFree,
                                                            kFree,
                                                            kFree,
                                                            kFree,
                                                            kFree,
                                                            kFree,
                                                            kFree,
                                                            kFree};

// It only shuffles the order of iteration, in builds with assertions.
bool ShouldInsertBackwards(size_t /*hash*/, const ctrl_t* /*ctrl*/) {
  return false;
}

void ConvertDeletedToEmptyAndFullToDeleted(ctrl_t* ctrl, size_t capacity) {
  std::transform(ctrl, ctrl + capacity, ctrl, [](ctrl_t slot) {
    return IsFull(slot) ? ctrl_t::kDeleted : ctrl_t::kEmpty;
  });
  // The first slots are repeated after the sentinel.
  std::copy_n(ctrl, NumClonedBytes(), ctrl + capacity + 1);
}

[[noreturn]] void HashTableSizeOverflow() {
  throw std::length_error("a hash table is too large");
}

template FindInfo find_first_non_full(const ctrl_t*, size_t, size_t);

}  // namespace container_internal

ABSL_NAMESPACE_END
}  // namespace absl

#endif
