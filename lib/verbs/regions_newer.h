// The calls on memory that are newer than the oldest rdma-core that we build
// with. A program may bring a later one, so they are always there.

#ifndef MRC_VERBS_REGIONS_NEWER_H_
#define MRC_VERBS_REGIONS_NEWER_H_

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>

extern "C" {

struct ibv_buf;
struct ibv_mr_init_attr;

// NOLINTBEGIN(readability-redundant-declaration)
ibv_mr* ibv_reg_mr_ex(ibv_pd* pd, ibv_mr_init_attr* mr_init_attr);
void* ibv_alloc_buf(ibv_pd* pd, size_t size, ibv_buf** buf);
void ibv_free_buf(ibv_buf* buf);
ibv_mr* ibv_reg_buf_mr(ibv_pd* pd, ibv_buf* buf, void* addr, size_t length,
                       int access);
int ibv_export_buf_dmabuf_fd(ibv_buf* buf);
// NOLINTEND(readability-redundant-declaration)
}

namespace mrc::verbs {

// The layout of ibv_mr_init_attr. An older caller's ends sooner, so a field may
// be read only if `mask` names it.
struct RegionAttributes {
  static constexpr uint64_t kIova = 1 << 0;
  static constexpr uint64_t kAddress = 1 << 1;
  static constexpr uint64_t kFd = 1 << 2;
  static constexpr uint64_t kFdOffset = 1 << 3;
  static constexpr uint64_t kBuffer = 1 << 5;

  size_t length = 0;
  int access = 0;
  uint64_t mask = 0;
  uint64_t iova = 0;
  void* address = nullptr;
  int fd = -1;
  uint64_t fd_offset = 0;
  void* dma_handle = nullptr;
  ibv_buf* buffer = nullptr;
};

}  // namespace mrc::verbs

#endif  // MRC_VERBS_REGIONS_NEWER_H_
