// What the calls on an id share.

#ifndef MRC_CM_CALL_H_
#define MRC_CM_CALL_H_

#include <mutex>

#include "absl/functional/function_ref.h"
#include "api/entry_point.h"
#include "api/forward.h"
#include "cm/objects.h"

namespace mrc::cm {

// Whether a synchronous id waits for the call's event.
enum class Waits : uint8_t { kNo, kYes };

// Gives `own` an id of ours, and `real` one of librdmacm's. Returns 0 or -1.
int Call(const char* function, rdma_cm_id* id, Waits waits,
         absl::FunctionRef<int(rdma_cm_id*)> real,
         absl::FunctionRef<absl::Status(Id&)> own);

// Null if it is librdmacm's.
Id* Ours(rdma_cm_id* id);

inline absl::Status Needs(const char* name, const void* pointer) {
  return pointer != nullptr ? absl::OkStatus()
                            : Error(EINVAL, name, " is NULL");
}

}  // namespace mrc::cm

// The first four arguments of Call, for a function whose id is `id`.
#define MRC_CM_CALL(name, waits, ...) \
#name, id, Waits::waits,            \
      [&](rdma_cm_id *                \
          real) { return MRC_REAL_CM(name)(real __VA_OPT__(, ) __VA_ARGS__); }

#endif  // MRC_CM_CALL_H_
