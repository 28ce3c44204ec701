// The report that MRC_STATS asks for.

#ifndef MRC_API_STATISTICS_H_
#define MRC_API_STATISTICS_H_

#include "device/device.h"

namespace mrc::api {

// On standard error. Prints nothing for a device that never had a peer, since
// programs open devices just to look at them. Returns whether it printed.
bool PrintStatistics(const Device& device, StatisticsFormat format);

}  // namespace mrc::api

#endif  // MRC_API_STATISTICS_H_
