// Writes the two reports.

#ifndef MRC_CTL_BURNIN_REPORT_FILES_H_
#define MRC_CTL_BURNIN_REPORT_FILES_H_

#include <string>

#include "absl/status/status.h"
#include "ctl/burnin/record.h"

namespace mrc::ctl::burnin {

// Renames those of an earlier run to STEM.1.json and STEM.1.html, or with the
// next number that is free.
absl::Status KeepEarlierReports(const std::string& stem);

// Each file is replaced as a whole, so whatever ends the process leaves either
// this report or the one before.
absl::Status SaveReports(const Record& record);

}  // namespace mrc::ctl::burnin

#endif  // MRC_CTL_BURNIN_REPORT_FILES_H_
