#include "api/entry_point.h"

#include <array>
#include <atomic>
#include <cerrno>
#include <new>

#include "config/environment.h"

namespace mrc::api {
namespace {

constexpr char kUnloggedMark[] = "mrc/unlogged";

// Of fixed size, so that running out of memory can be reported too.
thread_local std::array<char, 2048> last_error;

void Remember(const char* function, absl::string_view message,
              const char* more = "") {
  size_t used = 0;
  for (const absl::string_view part :
       {absl::string_view(function), absl::string_view(": "), message,
        absl::string_view(more)}) {
    used += part.copy(&last_error[used], last_error.size() - 1 - used);
  }
  last_error[used] = '\0';
}

int Report(int errno_value, const char* function, absl::string_view message,
           const char* more = "") {
  Remember(function, message, more);
  // An event loop meets these two in its ordinary course.
  if (errno_value != EAGAIN && errno_value != EINTR) {
    try {
      EnvironmentLogger().Log(LogLevel::kError, last_error.data());
    } catch (const std::bad_alloc&) {
      errno_value = ENOMEM;
    }
  }
  errno = errno_value;
  return errno_value;
}

}  // namespace

absl::Status QueueFull() {
  static const absl::Status& status =
      *new absl::Status(Error(ENOMEM,
                              "the work queue is full; poll for completions, "
                              "or create the QP with a deeper one"));
  return status;
}

absl::Status Unlogged(absl::Status status) {
  status.SetPayload(kUnloggedMark, absl::Cord());
  return status;
}

int ReportFailure(const char* function, const absl::Status& status) {
  // Many programs post until they are refused, so only the first is logged.
  static std::atomic<bool> met_full_queue = false;
  if (status == QueueFull() ? met_full_queue || met_full_queue.exchange(true)
                            : status.GetPayload(kUnloggedMark).has_value()) {
    Remember(function, status.message());
    return errno = ErrnoOf(status);
  }
  return Report(ErrnoOf(status), function, status.message());
}

int ReportFailure(const char* function, const std::exception& exception) {
  return dynamic_cast<const std::bad_alloc*>(&exception) != nullptr
             ? Report(ENOMEM, function, "out of memory")
             : Report(EIO, function, exception.what());
}

int ReportFailure(const char* function, const Required& argument) {
  return argument.present
             ? Report(EPERM, function, argument.name,
                      " belongs to the parent process; open the device again "
                      "after fork")
             : Report(EINVAL, function, argument.name, " is NULL");
}

const char* LastError() { return last_error.data(); }

}  // namespace mrc::api
