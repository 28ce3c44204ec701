// LL and LL128 through the plugin, with a thread in place of NCCL's kernel.

#include <atomic>
#include <span>

#include "nccl/plugin_fixture.h"

namespace mrc::test {
namespace {

// LL has a flag in the upper half of each word. LL128 has one in every 16th.
class FlagProtocol : public Plugin, public testing::WithParamInterface<size_t> {
 protected:
  // Three stripes, the last of which ends inside a packet.
  static constexpr size_t kSize = (1 << 20) + 5 * 128;
  static constexpr uint64_t kTaken = ~uint64_t{0};

  static uint64_t Word(uint64_t step, size_t index) {
    return step << 32 | static_cast<uint32_t>(index * 2654435761U + step);
  }

  std::span<uint64_t> Words(size_t at) {
    return {reinterpret_cast<uint64_t*>(&memory_[at]), kSize / 8};
  }

  // Takes each line as soon as its flag shows, and marks it. Returns how many
  // words were wrong.
  size_t Consume(uint64_t step) {
    const std::span<uint64_t> words = Words(kHalf);
    size_t wrong = 0;
    for (size_t line = 0; line < words.size(); line += GetParam()) {
      const std::atomic_ref flag(words[line + GetParam() - 1]);
      if (flag >> 32 != step && !Soon([&] { return flag >> 32 == step; })) {
        return words.size();
      }
      for (size_t i = line + GetParam(); i-- != line;) {
        wrong += std::atomic_ref(words[i]).exchange(kTaken) != Word(step, i);
      }
    }
    return wrong;
  }
};

TEST_P(FlagProtocol, ShowsNoFlagBeforeItsDataAndStoresNothingTwice) {
#if defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "polling the data is a race to ThreadSanitizer";
#endif
  setenv("NCCL_MRC_QPS", "3", 1);
  setenv("MRC_FAULTS", "all:loss=2%,all:dup=20%,plane5:delay=300us", 1);
  Connect();
  for (uint64_t step = 1; step <= 20; ++step) {
    for (size_t i = 0; uint64_t & word : Words(0)) word = Word(step, i++);
    std::jthread kernel([&] { EXPECT_EQ(Consume(step), 0); });
    void* receive = Receive({Target(0, kSize)});
    Await(Send(Source(0, kSize)));
    EXPECT_THAT(Await(receive), ElementsAre(kSize));
    kernel.join();
    ASSERT_EQ(std::ranges::count(Words(kHalf), kTaken), kSize / 8);
  }
}

INSTANTIATE_TEST_SUITE_P(WordsInALine, FlagProtocol, testing::Values(1, 16));

}  // namespace
}  // namespace mrc::test
