// Prepares the copy of the unwinder that each library has.

#include <unwind.h>

// pthread_cancel unwinds with the C library's unwinder, which hands each of our
// frames to our copy. That aborts unless it has been used before, as its first
// use fills a table of the registers' sizes.
extern "C" __attribute__((constructor)) void MrcPrepareUnwinder() {
  _Unwind_Backtrace([](_Unwind_Context* /*frame*/,
                       void* /*unused*/) { return _URC_END_OF_STACK; },
                    nullptr);
}
