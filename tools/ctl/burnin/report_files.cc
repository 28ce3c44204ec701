#include "ctl/burnin/report_files.h"

#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <string>

#include "absl/strings/str_format.h"
#include "base/error.h"
#include "console/output.h"
#include "ctl/burnin/html_report.h"
#include "ctl/burnin/tables.h"

namespace mrc::ctl::burnin {
namespace {

constexpr const char* kExtensions[] = {".json", ".html"};

bool HoldsData(const std::string& path) {
  struct stat file {};
  return stat(path.c_str(), &file) == 0 && S_ISREG(file.st_mode) &&
         file.st_size > 0;
}

bool HasReport(const std::string& stem) {
  return std::ranges::any_of(kExtensions, [&](const char* extension) {
    return HoldsData(stem + extension);
  });
}

}  // namespace

absl::Status KeepEarlierReports(const std::string& stem) {
  if (!HasReport(stem)) return absl::OkStatus();
  std::string kept = stem;
  for (int number = 1; HasReport(kept); ++number)
    kept = absl::StrCat(stem, ".", number);
  for (const char* extension : kExtensions) {
    const std::string from = stem + extension;
    const std::string to = kept + extension;
    if (!HoldsData(from)) continue;
    if (std::rename(from.c_str(), to.c_str()) != 0) {
      return SystemError(absl::StrCat("cannot keep ", from, " as ", to));
    }
    absl::FPrintF(stderr, "mrc_ctl: the earlier %s is now %s\n", from, to);
  }
  return absl::OkStatus();
}

absl::Status SaveReports(const Record& record) {
  const Verdict verdict(record);
  const std::string& stem = record.settings.report;
  absl::Status status =
      ReplaceFile(stem + ".json", JsonReport(record, verdict));
  status.Update(ReplaceFile(stem + ".html", HtmlReport(record, verdict)));
  return status;
}

}  // namespace mrc::ctl::burnin
