// Each link's counts and last fault, kept so that a fault can be seen after it
// has passed.

#ifndef MRC_CTL_MAP_HISTORY_H_
#define MRC_CTL_MAP_HISTORY_H_

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "controller/state_folder.h"
#include "ctl/map/diagnosis.h"

namespace mrc::ctl {

struct History {
  struct Fault {
    static void Fields(auto& self, auto& visit) {
      visit(self.finding.target, self.finding.kind, self.finding.alternatives,
            self.finding.detail, self.first_seen_ns, self.last_seen_ns);
    }

    Finding finding;
    // Unix times.
    int64_t first_seen_ns = 0;
    int64_t last_seen_ns = 0;
  };

  static void Fields(auto& self, auto& visit) {
    visit(self.totals, self.faults);
  }

  static absl::StatusOr<History> Load(const control::StateFolder& folder);
  static absl::Status Add(const control::StateFolder& folder,
                          const Survey& counts,
                          const std::vector<Finding>& findings);
  static absl::Status Clear(const control::StateFolder& folder);

  Survey totals;
  std::map<std::string, Fault> faults;  // By target.
};

}  // namespace mrc::ctl

#endif  // MRC_CTL_MAP_HISTORY_H_
