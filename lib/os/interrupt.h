// Turns SIGINT, SIGTERM and SIGHUP into an error, so that results are still
// written.

#ifndef MRC_OS_INTERRUPT_H_
#define MRC_OS_INTERRUPT_H_

#include "absl/status/status.h"

namespace mrc {

// Also ignores SIGPIPE, so that a closed pipe is a failed write.
void CatchInterrupts();

// "interrupted", once one of the signals has come.
absl::Status CheckInterrupt();

}  // namespace mrc

#endif  // MRC_OS_INTERRUPT_H_
