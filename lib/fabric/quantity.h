// Numbers with units, as every tool and file takes them. None is negative, and
// letter case and spaces around the parts do not matter.

#ifndef MRC_FABRIC_QUANTITY_H_
#define MRC_FABRIC_QUANTITY_H_

#include <cstdint>
#include <optional>
#include <string>

#include "absl/strings/string_view.h"
#include "base/time.h"

namespace mrc::fabric {

// In lower case, with the B of bytes a second spelled out.
std::string FoldCase(absl::string_view text);

// 200us or 1.5s, up to a year.
std::optional<Duration> ParseTime(absl::string_view text);
// The same, or a bare number of seconds, or minutes as 5m.
std::optional<Duration> ParseSeconds(absl::string_view text);
// From 1K bits per second: 100G, 100Gb/s or 12.5GB/s.
std::optional<Rate> ParseRate(absl::string_view text);
// 0% to 100%, as 0 to 1.
std::optional<double> ParseShare(absl::string_view text);
// Bytes: 4096, 64K, 64MiB, or the decimal 100kB.
std::optional<uint64_t> ParseSize(absl::string_view text);

}  // namespace mrc::fabric

#endif  // MRC_FABRIC_QUANTITY_H_
