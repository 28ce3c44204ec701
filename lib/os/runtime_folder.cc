#include "os/runtime_folder.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/error.h"

namespace mrc {

absl::StatusOr<Descriptor> OpenRuntimeFolder(const std::string& path) {
  const std::string remedy = "; set MRC_RUNTIME_DIR to a folder of your own";
  const auto failure = [&](const char* action) {
    const absl::Status cause = SystemError(
        absl::StrCat("cannot ", action, " the runtime folder ", path));
    return Error(ErrnoOf(cause), cause.message(), remedy);
  };
  if (mkdir(path.c_str(), 0700) != 0 && errno != EEXIST) {
    return failure("create");
  }
  Descriptor folder(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  struct stat name {};  // Of the symbolic link, if it is one.
  struct stat status {};
  if (!folder.valid() || lstat(path.c_str(), &name) != 0 ||
      fstat(folder.get(), &status) != 0) {
    return failure("open");
  }
  if (name.st_uid != geteuid() || status.st_uid != geteuid()) {
    return Error(
        EACCES, "the runtime folder ", path, " belongs to another user",
        geteuid() == 0
            ? "; remove it, or set MRC_RUNTIME_DIR to a folder of your own"
            : remedy);
  }
  if ((status.st_mode & (S_IWGRP | S_IWOTH)) != 0) {
    return Error(EACCES, "other users can write to the runtime folder ", path,
                 remedy, ", with mode 700");
  }
  return folder;
}

sockaddr_un SocketIn(const Descriptor& folder, const std::string& path,
                     const std::string& name) {
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  std::string whole = absl::StrCat(path, "/", name);
  // The folder's own path may not fit, or may depend on the working directory.
  if (whole.size() >= sizeof address.sun_path || whole[0] != '/') {
    whole = absl::StrCat("/proc/self/fd/", folder.get(), "/", name);
  }
  whole.copy(address.sun_path, sizeof address.sun_path - 1);
  return address;
}

}  // namespace mrc
