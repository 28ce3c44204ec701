// The part of the settings target that takes a controller's policy.

#ifndef MRC_TESTS_FUZZ_STORED_POLICY_H_
#define MRC_TESTS_FUZZ_STORED_POLICY_H_

#include <vector>

#include "fuzz/choices.h"

namespace mrc::fuzz {

// The choices pick the device that a policy is set on and the one that later
// reads it, and the rest is the policy as it is stored.
void CheckStoredPolicy(Choices choices);
std::vector<Bytes> StoredPolicySeeds();

}  // namespace mrc::fuzz

#endif  // MRC_TESTS_FUZZ_STORED_POLICY_H_
