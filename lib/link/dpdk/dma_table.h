// The program's memory that a device's NICs can read.

#ifndef MRC_LINK_DPDK_DMA_TABLE_H_
#define MRC_LINK_DPDK_DMA_TABLE_H_

#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/link.h"

struct rte_device;

namespace mrc::dpdk {

// Thread-safe.
class DmaTable {
 public:
  // Nothing is unmapped while `may_be_read` says that a NIC holds a frame that
  // its link has stopped waiting for.
  DmaTable(std::vector<rte_device*> nics, std::function<bool()> may_be_read);
  ~DmaTable();

  absl::StatusOr<std::unique_ptr<DmaMapping>> Map(const void* address,
                                                  size_t size, bool on_gpu);

 private:
  struct Range {
    uintptr_t begin;
    uintptr_t end;
    int users = 1;
    // Once its first region has gone, other pages may lie at these addresses.
    bool shareable = true;
  };
  class Use;

  void Unmap(const Range& range, size_t nics) const;
  void Sweep();

  const std::vector<rte_device*> nics_;
  const std::function<bool()> may_be_read_;
  std::mutex mutex_;
  std::list<Range> ranges_;
};

}  // namespace mrc::dpdk

#endif  // MRC_LINK_DPDK_DMA_TABLE_H_
