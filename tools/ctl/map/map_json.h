// A survey as the `links` of map's JSON, which is how it travels between hosts.

#ifndef MRC_CTL_MAP_MAP_JSON_H_
#define MRC_CTL_MAP_MAP_JSON_H_

#include <string>

#include "absl/status/statusor.h"
#include "ctl/map/diagnosis.h"
#include "ctl/map/survey.h"
#include "ctl/report.h"

namespace mrc::ctl {

Row RowOf(const Finding& finding);
Table LinksOf(const Survey& survey);

std::string ToJson(const Survey& survey);
// Takes any object that has `links`.
absl::StatusOr<Survey> FromJson(const std::string& text);

}  // namespace mrc::ctl

#endif  // MRC_CTL_MAP_MAP_JSON_H_
