// The order of placement's stores, which LL and LL128 rely on. The CPU traps
// after each instruction, so every state that a reader could see is seen.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "memory/placement.h"
#include "wire/crc32.h"

namespace mrc::test {
namespace {

#if defined(__x86_64__)
constexpr size_t kRoom = 4096 + 128;
constexpr uint8_t kPayload = 0xAB;
// What a reader leaves where it has taken a byte.
constexpr uint8_t kTaken = 0xCD;

struct Watch {
  alignas(64) std::array<uint8_t, kRoom> memory{};
  size_t taken = 0;  // Where the next byte is due.
  size_t start = 0;
  int out_of_order = 0;
  int torn = 0;
} watch;

void Look(int /*signal*/) {
  while (watch.memory[watch.taken] == kPayload) {
    watch.memory[watch.taken++] = kTaken;
  }
  // It is either ahead of its turn, or has been stored again.
  watch.out_of_order +=
      std::memchr(watch.memory.data(), kPayload, kRoom) != nullptr;
  watch.torn += (watch.taken - watch.start) % 8 != 0;
}

// Not inlined, since the push would overwrite a leaf's locals.
[[gnu::noinline]] void ToggleTraps() {
  asm volatile("pushfq; xorq $0x100, (%%rsp); popfq" ::: "memory", "cc");
}

template <typename Copy>
void ExpectInOrder(const Copy& copy) {
  std::array<uint8_t, kRoom> payload;
  payload.fill(kPayload);
  std::signal(SIGTRAP, Look);
  for (const size_t size : {16, 256, 272, 1024, 1296, 4096}) {
    for (const size_t start : {0, 16, 3}) {
      SCOPED_TRACE(testing::Message() << size << " bytes at " << start);
      watch = {.taken = start, .start = start};
      ToggleTraps();
      copy(&watch.memory[start], &payload[2], size);
      ToggleTraps();
      EXPECT_EQ(watch.taken, start + size);
      EXPECT_EQ(watch.out_of_order, 0);
      EXPECT_EQ(start % 8 == 0 ? watch.torn : 0, 0);
    }
  }
}

TEST(PlacementOrder, StoresEachWordOnceAndAscending) { ExpectInOrder(Place); }

TEST(PlacementOrder, HoldsBesideEachCrcKernel) {
  const std::array<uint8_t, 1100> next_frame{};
  for (const wire::CopyCrcKernel& kernel : wire::CopyCrcKernels()) {
    SCOPED_TRACE(kernel.name);
    ExpectInOrder([&](uint8_t* to, const uint8_t* from, size_t size) {
      PendingPlacement placement;
      placement.Begin(to, from, size);
      kernel.run_beside(0, next_frame.data(), next_frame.size(),
                        placement.body());
      placement.Finish();
    });
  }
}
#else
TEST(PlacementOrder, StoresEachWordOnceAndAscending) {
  GTEST_SKIP() << "only x86-64 lets a program step through itself";
}
#endif

}  // namespace
}  // namespace mrc::test
