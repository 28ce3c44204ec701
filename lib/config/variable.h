// Variables of the environment, for those who use the library from outside.

#ifndef MRC_CONFIG_VARIABLE_H_
#define MRC_CONFIG_VARIABLE_H_

#include <cstdlib>
#include <optional>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/string_view.h"

namespace mrc {

// Without the spaces around it. Empty if it is unset.
inline absl::string_view ReadVariable(const char* name) {
  return absl::StripAsciiWhitespace(
      absl::NullSafeStringView(std::getenv(name)));
}

// Sets a variable for its lifetime.
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* present = std::getenv(name)) before_ = present;
    setenv(name, value.c_str(), 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() {
    before_ ? setenv(name_, before_->c_str(), 1) : unsetenv(name_);
  }

 private:
  const char* const name_;
  std::optional<std::string> before_;
};

}  // namespace mrc

#endif  // MRC_CONFIG_VARIABLE_H_
