// How far apart two CPUs are: the nanoseconds that a cache line takes from one
// to the other. It is several times as long if they share no cache.
//
//   core_distance CPU CPU
//
// The exit status is 0, 1 (failed) or 2 (wrong call).

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "absl/strings/numbers.h"

namespace {

using Clock = std::chrono::steady_clock;

// The fastest batch counts, as the others may have been interrupted.
constexpr int kBatches = 50;
constexpr int kTrips = 200;

void RunOn(int cpu) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  if (sched_setaffinity(0, sizeof set, &set) == 0) return;
  std::fprintf(stderr, "core_distance: cannot run on CPU %d\n", cpu);
  std::_Exit(1);
}

void Pass(std::atomic<bool>& ball, bool side) {
  while (ball.load(std::memory_order_acquire) != side) {
  }
  ball.store(!side, std::memory_order_release);
}

std::chrono::nanoseconds Distance(int here, int there) {
  alignas(128) std::atomic<bool> ball = false;
  const std::jthread other([&] {
    RunOn(there);
    for (int i = 0; i < kBatches * kTrips; ++i) Pass(ball, true);
  });
  RunOn(here);
  Clock::duration least = Clock::duration::max();
  for (int batch = 0; batch < kBatches; ++batch) {
    const Clock::time_point start = Clock::now();
    for (int i = 0; i < kTrips; ++i) Pass(ball, false);
    least = std::min(least, Clock::now() - start);
  }
  return least / (2 * kTrips);
}

}  // namespace

int main(int argc, char** argv) {
  int here = 0;
  int there = 0;
  if (argc != 3 || !absl::SimpleAtoi(argv[1], &here) ||
      !absl::SimpleAtoi(argv[2], &there) || here == there) {
    std::fputs("usage: core_distance CPU OTHER_CPU\n", stderr);
    return 2;
  }
  std::printf("%d\n", static_cast<int>(Distance(here, there).count()));
  return 0;
}
