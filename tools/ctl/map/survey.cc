#include "ctl/map/survey.h"

#include <algorithm>

namespace mrc::ctl {

fabric::Part Loop::Link() const {
  if (t1 == kNoT1) return {.plane = plane, .host = host};
  return {.plane = plane, .t0 = t0, .t1 = t1};
}

std::string Loop::LinkName() const { return Link().Name(); }

LoopCounts& LoopCounts::operator+=(const LoopCounts& later) {
  // It came back while nobody was looking.
  if (down && later.sent != 0 && !later.down && later.recoveries == 0)
    ++recoveries;
  sent += later.sent;
  lost += later.lost;
  corrupt += later.corrupt;
  lost_in_outages += later.lost_in_outages;
  full_sent += later.full_sent;
  full_lost += later.full_lost;
  longest_outage = std::max(longest_outage, later.longest_outage);
  recoveries += later.recoveries;
  least_rtt = std::min(least_rtt, later.least_rtt);
  down = later.down;
  no_carrier = later.no_carrier;
  leads_to_plane = later.leads_to_plane;
  return *this;
}

Survey& operator+=(Survey& total, const Survey& later) {
  for (const auto& [loop, counts] : later) total[loop] += counts;
  return total;
}

}  // namespace mrc::ctl
