// The folder that MRC_RUNTIME_DIR names.

#ifndef MRC_OS_RUNTIME_FOLDER_H_
#define MRC_OS_RUNTIME_FOLDER_H_

#include <sys/un.h>

#include <string>

#include "absl/status/statusor.h"
#include "os/descriptor.h"

namespace mrc {

// Creates it if need be. EACCES if another user could change what is in it.
absl::StatusOr<Descriptor> OpenRuntimeFolder(const std::string& path);

// The address of a Unix socket in the open folder at `path`.
sockaddr_un SocketIn(const Descriptor& folder, const std::string& path,
                     const std::string& name);

}  // namespace mrc

#endif  // MRC_OS_RUNTIME_FOLDER_H_
