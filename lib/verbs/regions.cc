// Protection domains and memory regions.

#include <cerrno>
#include <cstdint>

#include "api/entry_point.h"
#include "api/verbs_objects.h"
#include "verbs/forward.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace mrc::verbs {
namespace {

using api::ErrnoOnFailure;
using api::IsForeign;
using api::NullOnFailure;
using api::Ours;

ibv_mr* Register(ibv_pd* pd, void* address, size_t length, uint64_t iova,
                 unsigned access) {
  // verbs.h chooses among the three functions, so name the one that was typed.
  return NullOnFailure<ibv_mr>("ibv_reg_mr", {{"pd", Ours(pd)}}, [&] {
    return api::MemoryRegion::Register(*Ours(pd), address, length, iova,
                                       access);
  });
}

}  // namespace

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  if (IsForeign(context)) return MRC_REAL(ibv_alloc_pd)(context);
  return NullOnFailure<ibv_pd>(__func__, {{"context", Ours(context)}}, [&] {
    return absl::StatusOr<ibv_pd*>(new api::ProtectionDomain(*Ours(context)));
  });
}

int ibv_dealloc_pd(ibv_pd* pd) {
  if (IsForeign(pd)) return MRC_REAL(ibv_dealloc_pd)(pd);
  return ErrnoOnFailure(
      __func__, {}, [&] { return api::Destroy(Ours(pd), "QPs and regions"); });
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* addr, size_t length, int access) {
  if (IsForeign(pd)) return MRC_REAL(ibv_reg_mr)(pd, addr, length, access);
  return Register(pd, addr, length, reinterpret_cast<uintptr_t>(addr), access);
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* addr, size_t length, uint64_t iova,
                        int access) {
  if (IsForeign(pd)) {
    return MRC_REAL(ibv_reg_mr_iova)(pd, addr, length, iova, access);
  }
  return Register(pd, addr, length, iova, access);
}

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova,
                         unsigned int access) {
  if (IsForeign(pd)) {
    return MRC_REAL(ibv_reg_mr_iova2)(pd, addr, length, iova, access);
  }
  return Register(pd, addr, length, iova, access);
}

ibv_mr* ibv_reg_dmabuf_mr(ibv_pd* pd, uint64_t offset, size_t length,
                          uint64_t iova, int fd, int access) {
  if (IsForeign(pd)) {
    return MRC_REAL(ibv_reg_dmabuf_mr)(pd, offset, length, iova, fd, access);
  }
  return NullOnFailure<ibv_mr>(__func__, {{"pd", Ours(pd)}}, [&] {
    return api::MemoryRegion::RegisterDmabuf(*Ours(pd), fd, offset, length,
                                             iova, access);
  });
}

int ibv_dereg_mr(ibv_mr* mr) {
  if (IsForeign(mr)) return MRC_REAL(ibv_dereg_mr)(mr);
  return ErrnoOnFailure(__func__, {}, [&] { return api::Destroy(Ours(mr)); });
}

}  // extern "C"
}  // namespace mrc::verbs
