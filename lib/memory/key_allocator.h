// Hands out region keys.

#ifndef MRC_MEMORY_KEY_ALLOCATOR_H_
#define MRC_MEMORY_KEY_ALLOCATOR_H_

#include <cstddef>
#include <cstdint>
#include <deque>
#include <new>

#include "absl/container/flat_hash_set.h"
#include "base/make_room.h"

namespace mrc {

// Keys from here to 0x4FFFFFFF are never a region's. They reach a QP's Inbox.
inline constexpr uint32_t kFirstInboxKey = 0x40000000;
constexpr bool IsInboxKey(uint32_t key) {
  return key >> 28 == kFirstInboxKey >> 28;
}

// A key is never 0 or an inbox's, never one in use, and never one of the last
// kQuarantine released, which late packets may still carry.
class KeyAllocator {
 public:
  static constexpr size_t kQuarantine = 65536;

  // Takes `candidate`, which should be unguessable, unless it must not be used.
  bool Take(uint32_t candidate) {
    return candidate != 0 && !IsInboxKey(candidate) &&
           MakeRoom(taken_).insert(candidate).second;
  }

  void Release(uint32_t key) {
    try {
      released_.push_back(key);
    } catch (const std::bad_alloc&) {
      return;  // The key stays taken.
    }
    if (released_.size() <= kQuarantine) return;
    taken_.erase(released_.front());
    released_.pop_front();
  }

 private:
  absl::flat_hash_set<uint32_t> taken_;
  std::deque<uint32_t> released_;
};

}  // namespace mrc

#endif  // MRC_MEMORY_KEY_ALLOCATOR_H_
