// Lets root name another user's runtime folder.

#ifndef MRC_CTL_FOLDER_OWNER_H_
#define MRC_CTL_FOLDER_OWNER_H_

#include "absl/status/status.h"

namespace mrc::ctl {

// If this is root and MRC_RUNTIME_DIR is another user's, becomes that user for
// good, keeping only CAP_NET_ADMIN and CAP_NET_RAW. Nothing in the folder can
// then lead further than its owner could go. Requires a process of one thread.
absl::Status BecomeFolderOwner();

}  // namespace mrc::ctl

#endif  // MRC_CTL_FOLDER_OWNER_H_
