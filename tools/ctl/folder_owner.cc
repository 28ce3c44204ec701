#include "ctl/folder_owner.h"

#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"
#include "controller/controller.h"

namespace mrc::ctl {

absl::Status BecomeFolderOwner() {
  const char* path = secure_getenv("MRC_RUNTIME_DIR");
  struct stat folder {};
  if (geteuid() != 0 || path == nullptr || lstat(path, &folder) != 0 ||
      folder.st_uid == 0) {
    return absl::OkStatus();
  }
  __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3, 0};
  __user_cap_data_struct kept[_LINUX_CAPABILITY_U32S_3] = {};
  for (const int capability : {CAP_NET_ADMIN, CAP_NET_RAW}) {
    if (control::HasCapability(capability))
      kept[0].permitted |= CAP_TO_MASK(capability);
  }
  kept[0].effective = kept[0].permitted;

  constexpr gid_t kNoGroup = 65534;
  const uid_t owner = folder.st_uid;
  const passwd* user = getpwuid(owner);  // NOLINT(concurrency-mt-unsafe)
  const gid_t group = user != nullptr ? user->pw_gid : kNoGroup;
  const int grouped = user != nullptr ? initgroups(user->pw_name, group)
                                      : setgroups(0, nullptr);
  if (grouped != 0 || prctl(PR_SET_KEEPCAPS, 1) != 0 ||
      setresgid(group, group, group) != 0 ||
      setresuid(owner, owner, owner) != 0 ||
      syscall(SYS_capset, &header, kept) != 0) {
    const absl::Status cause = SystemError(
        absl::StrCat("cannot become user ", owner, ", who owns ", path));
    return Error(EPERM, cause.message(), "; run mrc_ctl as that user");
  }
  return absl::OkStatus();
}

}  // namespace mrc::ctl
