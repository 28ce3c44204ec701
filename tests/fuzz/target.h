// A fuzz target: code that takes any bytes and aborts if a property fails.

#ifndef MRC_TESTS_FUZZ_TARGET_H_
#define MRC_TESTS_FUZZ_TARGET_H_

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <span>
#include <vector>

// Unlike assert, it holds in every build.
#define MRC_REQUIRE(...) \
  ((__VA_ARGS__) ? void() : ::mrc::fuzz::Fail(__FILE__, __LINE__, #__VA_ARGS__))

namespace mrc::fuzz {

using Bytes = std::vector<uint8_t>;
using Input = std::span<const uint8_t>;

struct Target {
  const char* name;
  // Keeps nothing between calls, so that one input reproduces a failure.
  void (*run)(Input input);
  // Good inputs, for mutation to start from.
  std::vector<Bytes> (*seeds)();
  // How many mutations of them the quick pass tries.
  int quick_runs;
};

extern const Target kFramesTarget;
extern const Target kEngineTarget;
extern const Target kSettingsTarget;
extern const Target kChannelTarget;
extern const Target kCaptureTarget;

[[noreturn]] inline void Fail(const char* file, int line, const char* claim) {
  std::fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, claim);
  std::abort();
}

}  // namespace mrc::fuzz

#endif  // MRC_TESTS_FUZZ_TARGET_H_
