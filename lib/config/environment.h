// Reads the MRC_* variables.

#ifndef MRC_CONFIG_ENVIRONMENT_H_
#define MRC_CONFIG_ENVIRONMENT_H_

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "config/device_config.h"

namespace mrc {

// Without MRC_RUNTIME_DIR, a user's runtime folder is in the first of these
// that the user can write to.
inline constexpr const char* kRuntimeParents[] = {"/dev/shm", "/tmp"};
std::string DefaultRuntimeDir(const std::string& parent, uid_t user);

// Each is NAME=VALUE, and takes the place of that variable. The last one holds.
using Overrides = std::vector<std::string>;

// An error names the variable, its value and the values that it takes.
absl::StatusOr<Environment> ReadEnvironment(const Overrides& overrides = {});

// The logger that MRC_LOG asks for, even if another variable is wrong.
Logger EnvironmentLogger();

}  // namespace mrc

#endif  // MRC_CONFIG_ENVIRONMENT_H_
