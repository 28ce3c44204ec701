// What followed a port's name when it was probed.

#ifndef MRC_LINK_DPDK_DRIVER_ARGUMENTS_H_
#define MRC_LINK_DPDK_DRIVER_ARGUMENTS_H_

#include <rte_dev.h>
#include <rte_devargs.h>
#include <rte_ethdev.h>

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_split.h"

namespace mrc::dpdk {

// Keys and their values.
inline std::vector<std::pair<std::string, std::string>> DriverArguments(
    const rte_eth_dev_info& port) {
  std::vector<std::pair<std::string, std::string>> arguments;
  const rte_devargs* given = rte_dev_devargs(port.device);
  for (const absl::string_view argument : absl::StrSplit(
           absl::NullSafeStringView(given == nullptr ? nullptr : given->args),
           ',')) {
    arguments.push_back(absl::StrSplit(argument, absl::MaxSplits('=', 1)));
  }
  return arguments;
}

}  // namespace mrc::dpdk

#endif  // MRC_LINK_DPDK_DRIVER_ARGUMENTS_H_
