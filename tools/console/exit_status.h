// How a tool ends.

#ifndef MRC_CONSOLE_EXIT_STATUS_H_
#define MRC_CONSOLE_EXIT_STATUS_H_

namespace mrc {

enum ExitStatus : int {
  kSuccess = 0,
  kFailed = 1,
  kWrongCall = 2,
  // As a shell has them.
  kCannotRun = 126,
  kNotFound = 127,
};

}  // namespace mrc

#endif  // MRC_CONSOLE_EXIT_STATUS_H_
