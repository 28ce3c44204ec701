#include "ctl/replace_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.h"

namespace mrc::ctl {

absl::Status ReplaceFile(const std::string& path, const std::string& text) {
  struct stat present {};
  const bool in_place =
      stat(path.c_str(), &present) == 0 && !S_ISREG(present.st_mode);
  const std::string draft =
      in_place ? path : absl::StrCat(path, ".", getpid(), ".part");
  FILE* const file = std::fopen(draft.c_str(), "we");
  if (file == nullptr) return SystemError("cannot write " + path);
  bool written =
      std::fwrite(text.data(), 1, text.size(), file) == text.size() &&
      std::fflush(file) == 0 && (in_place || fsync(fileno(file)) == 0);
  written &= std::fclose(file) == 0;
  if (written && (in_place || std::rename(draft.c_str(), path.c_str()) == 0))
    return absl::OkStatus();
  absl::Status failure = SystemError("cannot write " + path);
  if (!in_place) unlink(draft.c_str());
  return failure;
}

}  // namespace mrc::ctl
