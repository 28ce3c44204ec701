// Variables of the environment, for those who use the library from outside.

#ifndef MRC_CONFIG_VARIABLE_H_
#define MRC_CONFIG_VARIABLE_H_

#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/string_view.h"

namespace mrc {

// Without the spaces around it. Empty if it is unset.
inline absl::string_view ReadVariable(const char* name) {
  return absl::StripAsciiWhitespace(
      absl::NullSafeStringView(std::getenv(name)));
}

}  // namespace mrc

#endif  // MRC_CONFIG_VARIABLE_H_
