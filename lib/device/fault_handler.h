// The process's handler of SIGSEGV and SIGBUS. It ends an engine's copy that
// has faulted in registered memory, and passes every other signal on to the
// handler that was there before.

#ifndef MRC_DEVICE_FAULT_HANDLER_H_
#define MRC_DEVICE_FAULT_HANDLER_H_

#include <memory>

#include "base/access_guard.h"
#include "base/time.h"

namespace mrc {

struct ReturnGuard {
  void operator()(AccessGuard* guard) const;
};
using GuardLease = std::unique_ptr<AccessGuard, ReturnGuard>;

// A guard that the handler knows of.
GuardLease LeaseGuard();

// Puts the handler in front, unless it is there, and lets it run on this
// thread. It stays for good.
void InstallFaultHandler();
// Once it has been installed, does so again every millisecond. For each thread
// that is about to run an engine.
void KeepFaultHandler(Instant now);

}  // namespace mrc

#endif  // MRC_DEVICE_FAULT_HANDLER_H_
