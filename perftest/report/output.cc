#include "report/output.h"

#include <unistd.h>

#include <utility>

#include "base/error.h"
#include "report/json_report.h"

namespace mrc::perf {
namespace {

absl::Status WriteAll(const std::string& text, FILE* file,
                      const std::string& name) {
  if (std::fputs(text.c_str(), file) >= 0 && std::fflush(file) == 0) {
    return absl::OkStatus();
  }
  return SystemError("cannot write " + name);
}

}  // namespace

absl::Status Output::Open() {
  if (format_.json_path.empty()) return absl::OkStatus();
  json_file_.reset(std::fopen(format_.json_path.c_str(), "ae"));
  if (!json_file_) return SystemError("cannot write " + format_.json_path);
  holds_report_ = std::ftell(json_file_.get()) > 0;
  return absl::OkStatus();
}

absl::Status Output::Report(const Results& results) {
  text_.PrintSummary(results);
  if (!json_file_ && !format_.json) return absl::OkStatus();
  const std::string json = JsonReport(results, format_);
  absl::Status status;
  if (json_file_) {
    // A pipe cannot be emptied, and gets one report after another.
    if (std::exchange(holds_report_, true) &&
        ftruncate(fileno(json_file_.get()), 0) == 0) {
      std::rewind(json_file_.get());
    }
    status = WriteAll(json, json_file_.get(), format_.json_path);
  }
  if (format_.json) status.Update(WriteToStandardOutput(json));
  return status;
}

absl::Status WriteToStandardOutput(const std::string& text) {
  return WriteAll(text, stdout, "the output");
}

}  // namespace mrc::perf
