// Messages for MRC_LOG. The owner decides where they go.

#ifndef MRC_BASE_LOG_H_
#define MRC_BASE_LOG_H_

#include <functional>
#include <new>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"

namespace mrc {

enum class LogLevel { kOff, kError, kWarn, kInfo, kDebug };

class Logger {
 public:
  using Sink = std::function<void(LogLevel, const std::string&)>;

  // Says nothing.
  Logger() = default;
  Logger(LogLevel level, Sink sink) : level_(level), sink_(std::move(sink)) {}

  bool enabled(LogLevel level) const { return level <= level_; }

  template <typename... Parts>
  void Log(LogLevel level, const Parts&... parts) const {
    try {
      if (enabled(level)) sink_(level, absl::StrCat(parts...));
    } catch (const std::bad_alloc&) {
      // The line is lost, and the caller's work goes on.
    }
  }

 private:
  LogLevel level_ = LogLevel::kOff;
  Sink sink_;
};

}  // namespace mrc

#endif  // MRC_BASE_LOG_H_
