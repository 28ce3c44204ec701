#include "base/error.h"

#include <cerrno>
#include <string>
#include <system_error>

#include "absl/strings/cord.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

namespace mrc {
namespace {
// The value is in the name of an empty payload: see runtime/abseil_pic.cc.
constexpr char kErrnoPayload[] = "mrc/errno/";
}  // namespace

absl::Status StatusWithErrno(int errno_value, absl::string_view message) {
  absl::Status status(errno_value == 0 ? absl::StatusCode::kUnknown
                                       : absl::ErrnoToStatusCode(errno_value),
                      message);
  status.SetPayload(absl::StrCat(kErrnoPayload, errno_value), absl::Cord());
  return status;
}

absl::Status SystemError(absl::string_view action) {
  const int value = errno;
  return Error(value, action, ": ", std::generic_category().message(value));
}

int ErrnoOf(const absl::Status& status) {
  if (status.ok()) return 0;
  int result = EINVAL;
  status.ForEachPayload(
      [&](absl::string_view name, const absl::Cord& /*empty*/) {
        int value = 0;
        if (absl::ConsumePrefix(&name, kErrnoPayload) &&
            absl::SimpleAtoi(name, &value) && value > 0) {
          result = value;
        }
      });
  return result;
}

}  // namespace mrc
