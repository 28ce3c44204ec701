// The command line.

#ifndef MRC_TOOLS_CONFORM_OPTIONS_H_
#define MRC_TOOLS_CONFORM_OPTIONS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "base/time.h"

namespace mrc::conform {

enum class Command : uint8_t { kHelp, kVersion, kRun, kList, kCheck };

struct Options {
  Command command = Command::kHelp;
  std::vector<std::string> operands;  // Tests, or the capture.
  bool json = false;

  bool self = false;
  std::optional<std::string> device;
  std::string agent;
  std::string profile;
  Duration patience = 5s;
  std::string junit;
  std::string evidence = "mrc_conform-evidence";
  // A line for the shell that repeats this run for a test whose name is added.
  std::string rerun;

  std::optional<uint16_t> udp_port;
};

absl::StatusOr<Options> ParseOptions(int argc, char** argv);
const char* Help();

// As one word for the shell.
std::string ShellWord(const std::string& text);

}  // namespace mrc::conform

#endif  // MRC_TOOLS_CONFORM_OPTIONS_H_
