// Where an end's reports go.

#ifndef MRC_PERFTEST_REPORT_OUTPUT_H_
#define MRC_PERFTEST_REPORT_OUTPUT_H_

#include <cstdio>
#include <memory>
#include <string>

#include "absl/status/status.h"
#include "report/results.h"
#include "report/text_report.h"

namespace mrc::perf {

class Output {
 public:
  explicit Output(const Format& format) : format_(format), text_(format) {}

  // Opens the JSON file now, so that a wrong path does not cost a long run.
  // What it holds stays until there is a report.
  absl::Status Open();
  // Prints the summary and writes the JSON, which replaces that of an earlier
  // run in the file.
  absl::Status Report(const Results& results);

  TextReport& text() { return text_; }

 private:
  const Format format_;
  TextReport text_;
  std::unique_ptr<FILE, int (*)(FILE*)> json_file_{nullptr, std::fclose};
  bool holds_report_ = false;
};

absl::Status WriteToStandardOutput(const std::string& text);

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_REPORT_OUTPUT_H_
