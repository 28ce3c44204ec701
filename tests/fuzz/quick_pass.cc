// Runs targets without libFuzzer: on their seeds, on the inputs in regressions/
// that once failed, and on seeded mutations of both. The same each time.

#include <csignal>
#include <cstdio>
#include <string>

#include "base/random.h"
#include "fuzz/files.h"
#include "fuzz/target.h"

namespace mrc::fuzz {
namespace {

Input current_input;

void SaveInput(int signal) {
  WriteBytes(MRC_SAVED_INPUT, current_input);
  std::fprintf(stderr, "The input is saved in %s\n", MRC_SAVED_INPUT);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void Mutate(Bytes& input, const Bytes& other, Random& random) {
  if (input.empty()) input.push_back(0);
  const auto at = input.begin() + random.Below(input.size());
  const ptrdiff_t length = 1 + random.Below(1 << random.Below(6));
  const auto from = other.begin() + random.Below(other.size());
  switch (random.Below(6)) {
    case 0:
      input.erase(at, at + std::min(length, input.end() - at));
      break;
    case 1:
      input.insert(at, from, from + std::min(length, other.end() - from));
      break;
    case 2:
      *at ^= 1 << random.Below(8);
      break;
    case 3:
      *at = random.Below(256);
      break;
    default:
      *at += random.Below(9) - 4;
  }
}

void Run(const Target& target, const Bytes& input) {
  current_input = input;
  target.run(input);
  current_input = {};
}

void QuickPass(const Target& target) {
  std::vector<Bytes> starts = target.seeds();
  for (Bytes& input : ReadSources("tests/fuzz/regressions/" +
                                  std::string(target.name) + "-*")) {
    starts.push_back(std::move(input));
  }
  for (const Bytes& input : starts) Run(target, input);
  Random random(1);
  for (int run = 0; run < target.quick_runs; ++run) {
    Bytes input = starts[run % starts.size()];
    for (uint32_t left = 1 << random.Below(3); left != 0; --left) {
      Mutate(input, starts[random.Below(starts.size())], random);
    }
    Run(target, input);
  }
  std::printf("%s: %zu inputs and %d mutations\n", target.name, starts.size(),
              target.quick_runs);
  std::fflush(stdout);
}

void PassAll() {
  std::signal(SIGABRT, SaveInput);
  for (const Target& target : {MRC_TARGETS}) QuickPass(target);
}

}  // namespace
}  // namespace mrc::fuzz

int main() { mrc::fuzz::PassAll(); }
