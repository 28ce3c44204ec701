// How the EAL's interrupt thread is told of a descriptor.

#ifndef MRC_LINK_DPDK_INTERRUPT_HANDLE_H_
#define MRC_LINK_DPDK_INTERRUPT_HANDLE_H_

#include <rte_interrupts.h>

#include <memory>

namespace mrc::dpdk {

// Registration copies the handle. It is null if there is no memory, and the EAL
// then refuses it.
inline auto InterruptHandle(int fd) {
  std::unique_ptr<rte_intr_handle, void (*)(rte_intr_handle*)> handle(
      rte_intr_instance_alloc(RTE_INTR_INSTANCE_F_PRIVATE),
      rte_intr_instance_free);
  rte_intr_fd_set(handle.get(), fd);
  rte_intr_type_set(handle.get(), RTE_INTR_HANDLE_EXT);
  return handle;
}

}  // namespace mrc::dpdk

#endif  // MRC_LINK_DPDK_INTERRUPT_HANDLE_H_
