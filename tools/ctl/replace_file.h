// Writes a file that a reader must never see half of.

#ifndef MRC_CTL_REPLACE_FILE_H_
#define MRC_CTL_REPLACE_FILE_H_

#include <string>

#include "absl/status/status.h"

namespace mrc::ctl {

// All or nothing. What is not a regular file, such as a pipe, is written in
// place.
absl::Status ReplaceFile(const std::string& path, const std::string& text);

}  // namespace mrc::ctl

#endif  // MRC_CTL_REPLACE_FILE_H_
