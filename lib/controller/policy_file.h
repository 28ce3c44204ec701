// The stored form of a policy.

#ifndef MRC_CONTROLLER_POLICY_FILE_H_
#define MRC_CONTROLLER_POLICY_FILE_H_

#include <string>

#include "absl/status/statusor.h"
#include "policy/policy.h"

namespace mrc::control {

std::string PolicyToText(const Policy& policy);
// Takes every format version so far. An error completes a sentence about the
// file.
absl::StatusOr<Policy> PolicyFromText(const std::string& text);

}  // namespace mrc::control

#endif  // MRC_CONTROLLER_POLICY_FILE_H_
