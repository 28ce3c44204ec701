// What a process holds, and whether that has grown.

#ifndef MRC_TESTS_SOAK_FOOTPRINT_H_
#define MRC_TESTS_SOAK_FOOTPRINT_H_

#include <cstdint>
#include <string>

namespace mrc::test {

struct Footprint {
  static Footprint OfThisProcess();

  // Names what has grown beyond its allowance, or is empty.
  std::string GrowthSince(const Footprint& first,
                          const Footprint& allowance) const;
  std::string ToString() const;

  // Both 0 under a sanitizer, which has an allocator of its own.
  int64_t heap_kib = 0;      // In use.
  int64_t resident_kib = 0;  // Of private memory.
  int64_t descriptors = 0;
  int64_t shared_mappings = 0;
  int64_t threads = 0;
};

}  // namespace mrc::test

#endif  // MRC_TESTS_SOAK_FOOTPRINT_H_
