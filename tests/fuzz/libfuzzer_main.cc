// Gives one target to libFuzzer. tools/fuzz.sh builds and runs it.

#include <cstdlib>
#include <string>

#include "fuzz/files.h"
#include "fuzz/target.h"

// Writes the seeds into the folder that FUZZ_SEEDS names.
extern "C" int LLVMFuzzerInitialize(int* /*argc*/, char*** /*argv*/) {
  const char* folder = secure_getenv("FUZZ_SEEDS");
  if (folder == nullptr) return 0;
  int number = 0;
  for (const auto& seed : mrc::fuzz::MRC_TARGET.seeds()) {
    mrc::fuzz::WriteBytes(folder + ("/seed-" + std::to_string(number++)), seed);
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  mrc::fuzz::MRC_TARGET.run({data, size});
  return 0;
}
