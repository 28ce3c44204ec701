// What each end chooses about its own device.

#ifndef MRC_PERFTEST_RDMA_CHOICE_H_
#define MRC_PERFTEST_RDMA_CHOICE_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace mrc::perf {

struct DeviceChoice {
  bool on_gpu() const { return gpu >= 0 || !gpu_bus_id.empty(); }

  // Of a device, or of network interfaces. Empty for the first with MRC.
  std::string name;
  std::optional<uint8_t> gid_index;
  uint32_t mtu = 0;  // 0 for the port's.
  bool huge_pages = false;
  // Buffers are on a GPU if either of these names one.
  int gpu = -1;
  std::string gpu_bus_id;
  bool dmabuf = false;
  // For mrc_ext_get_device_list.
  std::vector<std::string> options;
  // Empty for the defaults.
  std::string libmrc;
  std::string libverbs;
};

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_RDMA_CHOICE_H_
