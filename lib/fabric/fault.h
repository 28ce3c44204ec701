// Faults, and their one syntax: TARGET:KIND[@START[-END]], joined by commas.

#ifndef MRC_FABRIC_FAULT_H_
#define MRC_FABRIC_FAULT_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "base/time.h"
#include "fabric/part.h"

namespace mrc::fabric {

enum class FaultKind : uint8_t {
  kDown,
  kBlackhole,
  kLoss,
  kCorrupt,
  kDup,
  kTrim,
  kEcn,
  kDelay,
  kRate,
  kMtu,
  kFlap,
};

struct Fault {
  // Whether nothing passes while it is active.
  bool IsOutage() const {
    return kind == FaultKind::kDown || kind == FaultKind::kBlackhole ||
           kind == FaultKind::kFlap;
  }

  std::string text;  // As the user wrote it.
  Part target;
  FaultKind kind = FaultKind::kDown;
  double probability = 0;  // loss, corrupt, dup, trim, ecn
  Duration period{};       // delay; flap: down for this long, then up as long
  Rate rate;
  uint32_t mtu = 0;
  Duration start{};
  Duration end = Duration::max();
};

// Letter case and spaces around the parts do not matter. An error quotes the
// fault and gives the form that was expected.
absl::StatusOr<std::vector<Fault>> ParseFaults(absl::string_view text);

// As Part::Check, for each target.
absl::Status CheckFaults(const std::vector<Fault>& faults,
                         const AddressPlan& plan,
                         std::optional<int> host_count = {});

}  // namespace mrc::fabric

#endif  // MRC_FABRIC_FAULT_H_
