// How the tools write their results, and how they end.

#ifndef MRC_CONSOLE_OUTPUT_H_
#define MRC_CONSOLE_OUTPUT_H_

#include <sys/stat.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/error.h"
#include "console/exit_status.h"

namespace mrc {

// Tells the cause on standard error, and returns `exit_status`.
inline ExitStatus Complain(const char* program, const absl::Status& status,
                           ExitStatus exit_status) {
  absl::FPrintF(stderr, "%s: %s\n", program, status.message());
  if (exit_status == kWrongCall) {
    absl::FPrintF(stderr, "Try '%s --help'.\n", program);
  }
  return exit_status;
}

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using OutputFile = std::unique_ptr<std::FILE, CloseFile>;

// Null, with errno set, if it cannot be made.
inline OutputFile CreateFile(const std::string& path) {
  return OutputFile(std::fopen(path.c_str(), "we"));
}

// Flushes, so that a full disk shows. `file` may be CreateFile's null.
inline absl::Status WriteText(std::FILE* file, const std::string& name,
                              const std::string& text) {
  if (file != nullptr &&
      std::fwrite(text.data(), 1, text.size(), file) == text.size() &&
      std::fflush(file) == 0) {
    return absl::OkStatus();
  }
  return SystemError("cannot write " + name);
}

inline absl::Status PrintText(const std::string& text) {
  return WriteText(stdout, "the output", text);
}

inline absl::Status WriteFile(const std::string& path,
                              const std::string& text) {
  return WriteText(CreateFile(path).get(), path, text);
}

// Whatever ends the process, a reader finds all of the old text or all of the
// new. A pipe or a device is written in place, and a symbolic link stays one.
inline absl::Status ReplaceFile(const std::string& path,
                                const std::string& text) {
  std::string target = path;
  if (struct stat old{}; stat(path.c_str(), &old) == 0) {
    char real[PATH_MAX];
    if (!S_ISREG(old.st_mode) || realpath(path.c_str(), real) == nullptr) {
      return WriteFile(path, text);
    }
    target = real;
  }
  const std::string draft = absl::StrCat(target, ".", getpid(), ".part");
  const OutputFile file = CreateFile(draft);
  absl::Status status = WriteText(file.get(), path, text);
  if (status.ok() && (fsync(fileno(file.get())) != 0 ||
                      std::rename(draft.c_str(), target.c_str()) != 0)) {
    status = SystemError("cannot write " + path);
  }
  if (!status.ok()) unlink(draft.c_str());
  return status;
}

}  // namespace mrc

#endif  // MRC_CONSOLE_OUTPUT_H_
