// What a command found, as tables that print as text or as JSON.

#ifndef MRC_CTL_REPORT_H_
#define MRC_CTL_REPORT_H_

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "config/device_config.h"
#include "console/output.h"
#include "ctl/arguments.h"
#include "policy/messages.h"

namespace mrc::ctl {

// Counters appear only in JSON.
using Cell =
    std::variant<std::monostate, bool, int64_t, uint64_t, double, std::string,
                 std::vector<std::string>, std::vector<control::Counter>>;
using Row = std::vector<std::pair<const char*, Cell>>;

template <typename T>
Cell CellOf(const std::optional<T>& value) {
  return value ? Cell(*value) : Cell();
}

// Its rows have the same keys. In JSON it is a list under its name.
struct Table {
  std::string name;
  std::vector<Row> rows{};
  // What the text has in place of no rows.
  std::string if_empty{};
  bool json_only = false;
};

// In JSON, one line with `outcome` as its "status". Returns `outcome`, or the
// failure to write.
absl::Status Print(Arguments& arguments, const std::vector<Table>& tables,
                   const absl::Status& outcome = absl::OkStatus());
// `keys` come between the status and the tables.
std::string JsonOf(const std::vector<Table>& tables,
                   const absl::Status& outcome = absl::OkStatus(),
                   const Row& keys = {});
// For a stream: a line of JSON, or of the cells' texts.
absl::Status PrintLine(const Arguments& arguments, const Row& row);
// Replaces the line before it, on a terminal. Empty text clears it.
void ShowProgress(const std::string& text);

// As 2026-01-31T12:00:00.000000Z.
std::string TimeText(int64_t unix_time_ns);
int64_t UnixTimeNow();
std::string NameOf(LinkKind link);
std::string NameOf(PathState state);
std::string NameOf(fabric::EntropyMode mode);

}  // namespace mrc::ctl

#endif  // MRC_CTL_REPORT_H_
