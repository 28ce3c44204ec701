#include "link/dpdk/memif.h"

#include <rte_ethdev.h>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "link/dpdk/driver_arguments.h"

namespace mrc::dpdk {

bool Memif::IsNamed(absl::string_view port) {
  return absl::StartsWith(port, "net_memif");
}

std::optional<Memif> Memif::Of(uint16_t port_id) {
  rte_eth_dev_info info;
  if (rte_eth_dev_is_valid_port(port_id) == 0 ||
      rte_eth_dev_info_get(port_id, &info) != 0 || !IsNamed(info.driver_name)) {
    return std::nullopt;
  }
  Memif memif;
  for (const auto& [key, value] : DriverArguments(info)) {
    if (key == "role") memif.server = value == "server" || value == "master";
    if (key == "zero-copy") memif.shares_buffers = value == "yes";
    if (key == "socket") memif.socket = value;
    if (uint32_t size = 0; key == "bsize" && absl::SimpleAtoi(value, &size)) {
      memif.buffer_size = size;
    }
  }
  return memif;
}

std::string WithQueueCheck(const std::string& port, int queues) {
  if (queues == 1 || absl::StrContains(port, ",secret=")) return port;
  return absl::StrCat(port, ",secret=engines", queues);
}

}  // namespace mrc::dpdk
