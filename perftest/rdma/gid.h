// One of a device's addresses.

#ifndef MRC_PERFTEST_RDMA_GID_H_
#define MRC_PERFTEST_RDMA_GID_H_

#include <array>
#include <cstdint>

namespace mrc::perf {

struct Gid {
  uint8_t index = 0;
  std::array<uint8_t, 16> bytes{};
  // Of its subnet, or 0 if no interface has it.
  uint8_t prefix_length = 0;
};

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_RDMA_GID_H_
