// printf into a string.

#ifndef MRC_BASE_FORMAT_H_
#define MRC_BASE_FORMAT_H_

#include <string>

#include "absl/strings/str_format.h"

namespace mrc {

// Abseil's StrFormat grows its string in a destructor, and so aborts a process
// that has no memory. This throws.
template <typename... Args>
std::string Format(const absl::FormatSpec<Args...>& format,
                   const Args&... args) {
  std::string text(absl::SNPrintF(nullptr, 0, format, args...), '\0');
  absl::SNPrintF(text.data(), text.size() + 1, format, args...);
  return text;
}

}  // namespace mrc

#endif  // MRC_BASE_FORMAT_H_
