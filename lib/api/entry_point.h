// The edge of the C API: checks pointers, stops exceptions, and reports a
// failure in each of the conventions that the API uses.

#ifndef MRC_API_ENTRY_POINT_H_
#define MRC_API_ENTRY_POINT_H_

#include <exception>
#include <initializer_list>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "api/handle.h"

namespace mrc::api {

// An argument that must not be NULL, nor inherited.
struct Required {
  Required(const char* name, const void* pointer)
      : name(name), present(pointer != nullptr) {}
  Required(const char* name, const Handle* handle)
      : name(name),
        present(handle != nullptr),
        inherited(present && handle->inherited()) {}

  const char* name;
  bool present;
  bool inherited = false;
};
using Requirements = std::initializer_list<Required>;

// The refusal of a post, which costs no allocation to make or to report.
absl::Status QueueFull();

// The same failure, which is not to be logged.
absl::Status Unlogged(absl::Status status);

// Each sets errno and this thread's last error, logs, and returns errno.
int ReportFailure(const char* function, const absl::Status& status);
int ReportFailure(const char* function, const std::exception& exception);
int ReportFailure(const char* function, const Required& argument);

const char* LastError();

// Runs `body`, which returns a status. Returns 0 or an errno value.
template <typename Body>
int ErrnoOnFailure(const char* function, Requirements required, Body body) {
  for (const Required& argument : required) {
    if (!argument.present || argument.inherited) {
      return ReportFailure(function, argument);
    }
  }
  // Not catch (...), which would swallow the unwinding of pthread_cancel.
  try {
    const absl::Status status = body();
    return status.ok() ? 0 : ReportFailure(function, status);
  } catch (const std::exception& exception) {
    return ReportFailure(function, exception);
  }
}

// Likewise, but returns 0 or -1.
template <typename Body>
int MinusOneOnFailure(const char* function, Requirements required, Body body) {
  return ErrnoOnFailure(function, required, body) == 0 ? 0 : -1;
}

// Returns the value of the StatusOr that `body` returns, or else `failure`.
template <typename T, typename Body>
T ValueOr(T failure, const char* function, Requirements required, Body body) {
  T result = failure;
  ErrnoOnFailure(function, required, [&] {
    const auto value = body();
    if (value.ok()) result = *value;
    return value.status();
  });
  return result;
}

template <typename T, typename Body>
T* NullOnFailure(const char* function, Requirements required, Body body) {
  return ValueOr<T*>(nullptr, function, required, body);
}

}  // namespace mrc::api

#endif  // MRC_API_ENTRY_POINT_H_
