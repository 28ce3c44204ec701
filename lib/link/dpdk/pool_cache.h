// Gives an engine its own cache of the device's buffers.

#ifndef MRC_LINK_DPDK_POOL_CACHE_H_
#define MRC_LINK_DPDK_POOL_CACHE_H_

#include <rte_lcore.h>

#include <utility>

namespace mrc::dpdk {

// A pool has a cache for each lcore, and none for the program's threads. The
// pool is this device's alone, so whichever thread runs engine N may pose as
// lcore N. Unlike a cache passed by hand, that one serves the driver too.
class UsePoolCache {
 public:
  explicit UsePoolCache(unsigned engine)
      : lcore_(RTE_PER_LCORE(_lcore_id)),
        real_(std::exchange(lcore_, engine)) {}
  UsePoolCache(const UsePoolCache&) = delete;
  UsePoolCache& operator=(const UsePoolCache&) = delete;
  ~UsePoolCache() { lcore_ = real_; }

 private:
  unsigned& lcore_;
  unsigned real_;
};

}  // namespace mrc::dpdk

#endif  // MRC_LINK_DPDK_POOL_CACHE_H_
