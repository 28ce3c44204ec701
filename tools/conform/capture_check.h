// `mrc_conform check`: judges a capture, and sums up its QPs.

#ifndef MRC_TOOLS_CONFORM_CAPTURE_CHECK_H_
#define MRC_TOOLS_CONFORM_CAPTURE_CHECK_H_

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "flow_tracker.h"
#include "rules.h"

namespace mrc::conform {

struct CheckReport {
  uint64_t frames = 0;
  uint64_t packets = 0;  // The frames that are MRC's.
  uint64_t cut_off = 0;  // The packets whose end the capture lacks.
  uint64_t uncounted = 0;
  std::string unread;  // Why the rest of the file could not be read.
  Findings findings;
  std::vector<Flow> flows;
};

struct FlowColumn {
  const char* key;
  const char* heading;
  uint64_t Flow::*value;
};

inline constexpr FlowColumn kFlowColumns[] = {
    {"packets", "packets", &Flow::packets},
    {"bytes", "bytes", &Flow::bytes},
    {"evs", "EVs", &Flow::evs},
    {"busiest_ev_packets", "busiest", &Flow::busiest_ev_packets},
    {"reordered", "reordered", &Flow::reordered},
    {"deepest_reordering", "depth", &Flow::deepest_reordering},
    {"retransmits", "resent", &Flow::retransmits},
    {"duplicates", "copies", &Flow::duplicates},
    {"trimmed", "trimmed", &Flow::trimmed},
    {"congested", "CE", &Flow::congested},
    {"sacks", "SACKs", &Flow::sacks},
    {"nacks", "NACKs", &Flow::nacks},
    {"acks", "ACKs", &Flow::acks},
    {"naks", "NAKs", &Flow::naks},
};

// With no `udp_port`, takes the specification's and RoCEv2's. A capture with no
// MRC in it is an error.
absl::StatusOr<CheckReport> CheckCapture(
    const std::string& path, std::optional<uint16_t> udp_port,
    size_t history = FlowTracker::kHistory);

std::string ToText(const CheckReport& report);

}  // namespace mrc::conform

#endif  // MRC_TOOLS_CONFORM_CAPTURE_CHECK_H_
