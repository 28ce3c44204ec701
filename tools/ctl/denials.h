// Closes parts of the fabric to a device.

#ifndef MRC_CTL_DENIALS_H_
#define MRC_CTL_DENIALS_H_

#include "ctl/selection.h"

namespace mrc::ctl {

// Refuses one that would close the last of the device's ports.
absl::Status AddDenial(control::Policy& policy, const control::Denial& denial,
                       const Selection& selection);

}  // namespace mrc::ctl

#endif  // MRC_CTL_DENIALS_H_
