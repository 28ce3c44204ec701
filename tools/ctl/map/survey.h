// What probes have shown of each link, from one host or many.

#ifndef MRC_CTL_MAP_SURVEY_H_
#define MRC_CTL_MAP_SURVEY_H_

#include <compare>
#include <cstdint>
#include <map>
#include <string>

#include "base/time.h"
#include "fabric/fault.h"

namespace mrc::ctl {

// From a host to its T0 and back, or on to a T1 and back.
struct Loop {
  static constexpr int kNoT1 = fabric::Route::kNoT1;
  friend auto operator<=>(const Loop&, const Loop&) = default;

  // The link that is furthest from the host.
  fabric::Part Link() const;
  std::string LinkName() const;

  int host = 0;
  int plane = 0;
  int t1 = kNoT1;
  int t0 = 0;
};

// A round is one small and one full-sized probe.
struct LoopCounts {
  static constexpr int kNoPlane = -1;
  // So many rounds in a row of which nothing returns are an outage.
  static constexpr uint64_t kOutageRounds = 4;

  // `later` follows this in time.
  LoopCounts& operator+=(const LoopCounts& later);

  uint64_t sent = 0;
  uint64_t lost = 0;
  uint64_t corrupt = 0;
  uint64_t lost_in_outages = 0;
  // Outside outages.
  uint64_t full_sent = 0;
  uint64_t full_lost = 0;
  uint64_t longest_outage = 0;  // In rounds.
  uint64_t recoveries = 0;
  Duration least_rtt = Duration::max();  // Of a full-sized probe.
  // At the end: whether it is in an outage, its port lacks carrier, or its port
  // leads to another plane.
  bool down = false;
  bool no_carrier = false;
  int leads_to_plane = kNoPlane;
};

using Survey = std::map<Loop, LoopCounts>;
Survey& operator+=(Survey& total, const Survey& later);

}  // namespace mrc::ctl

#endif  // MRC_CTL_MAP_SURVEY_H_
