// Real processes in real time, with faults, churn of QPs and regions, and peers
// that are stopped and killed. soak.sh gives it a device.

#include <algorithm>
#include <random>
#include <string_view>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "soak/supervisor.h"

namespace mrc::test {
namespace {

constexpr std::string_view kSabotages[] = {
    "none",    "byte", "length", "read",       "atomic",
    "request", "call", "memory", "descriptor", "mapping"};

bool ParseFlag(std::string_view flag, const char* value, SoakOptions& options) {
  if (flag == "--sabotage") {
    const auto* found = std::ranges::find(kSabotages, value);
    options.sabotage = static_cast<Sabotage>(found - kSabotages);
    return found != std::end(kSabotages);
  }
  uint32_t number = 0;
  if (!absl::SimpleAtoi(value, &number)) return false;
  if (flag == "--seconds") {
    options.duration = 1s * number;
  } else if (flag == "--patience") {
    options.patience = 1s * number;
  } else if (flag == "--allow-kib") {
    options.memory_allowance_kib = number;
  } else if (flag == "--seed") {
    options.seed = number;
  } else {
    return false;
  }
  return true;
}

}  // namespace
}  // namespace mrc::test

int main(int argc, char** argv) {
  mrc::test::SoakOptions options;
  options.seed = std::random_device()();
  for (int i = 1; i < argc; i += 2) {
    if (i + 1 == argc || !mrc::test::ParseFlag(argv[i], argv[i + 1], options)) {
      absl::FPrintF(stderr, "Wrong flag or value: %s. Try soak.sh --help.\n",
                    argv[i]);
      return 2;
    }
  }
  absl::PrintF("Seed %d\n", options.seed);
  mrc::test::Soak(options);
  return 0;
}
