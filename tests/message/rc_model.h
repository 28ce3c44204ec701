// Two ends of RC on a faulty fabric, against a model that does each request
// whole and in turn. It aborts if they differ.

#ifndef MRC_MESSAGE_RC_MODEL_H_
#define MRC_MESSAGE_RC_MODEL_H_

#include "fuzz/choices.h"

namespace mrc::fuzz {

// The input chooses the settings, the requests, the faults and the waits.
void CheckAgainstRcModel(Choices& choices);

}  // namespace mrc::fuzz

#endif  // MRC_MESSAGE_RC_MODEL_H_
