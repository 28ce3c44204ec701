// Readers of flags' values. Each error completes "-x 'value': expected ...".

#ifndef MRC_PERFTEST_CLI_VALUES_H_
#define MRC_PERFTEST_CLI_VALUES_H_

#include <cstdint>
#include <string>

#include "absl/status/statusor.h"
#include "report/format.h"
#include "traffic.h"

namespace mrc::perf {

absl::StatusOr<uint64_t> ReadInteger(absl::string_view text, uint64_t most);
// K, M and G are binary.
absl::StatusOr<uint64_t> ReadSize(absl::string_view text);
absl::StatusOr<uint32_t> ReadMtu(absl::string_view text);

// Finite, and at least 0.
absl::StatusOr<double> ReadAmount(absl::string_view text);
absl::StatusOr<double> ReadSeconds(absl::string_view text);
// Seconds, from 0.
absl::StatusOr<double> ReadMargin(absl::string_view text);
// The bytes in the unit, or 0 for messages.
absl::StatusOr<double> ReadRateUnit(absl::string_view text);

absl::StatusOr<std::string> ReadName(absl::string_view text);
absl::StatusOr<Pattern> ReadPattern(absl::string_view text);
absl::StatusOr<Figure> ReadFigure(absl::string_view text);

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_CLI_VALUES_H_
