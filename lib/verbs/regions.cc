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

#if MRC_IBVERBS_ABI >= 15
absl::StatusOr<api::MemoryRegion*> RegisterExtended(
    api::ProtectionDomain& domain, const ibv_mr_init_attr& attr) {
  constexpr uint64_t kIova = IBV_REG_MR_MASK_IOVA;
  constexpr uint64_t kDmabuf =
      kIova | IBV_REG_MR_MASK_FD | IBV_REG_MR_MASK_FD_OFFSET;
  if (attr.comp_mask == kDmabuf) {
    return api::MemoryRegion::RegisterDmabuf(
        domain, attr.fd, attr.fd_offset, attr.length, attr.iova, attr.access);
  }
  if ((attr.comp_mask & ~kIova) != IBV_REG_MR_MASK_ADDR) {
    return Error(EOPNOTSUPP,
                 "comp_mask must name an address, with or without an iova, or "
                 "else an fd, its offset and an iova");
  }
  const uint64_t iova = (attr.comp_mask & kIova) != 0
                            ? attr.iova
                            : reinterpret_cast<uintptr_t>(attr.addr);
  return api::MemoryRegion::Register(domain, attr.addr, attr.length, iova,
                                     attr.access);
}
#endif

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

#if MRC_IBVERBS_ABI >= 15
ibv_mr* ibv_reg_mr_ex(ibv_pd* pd, ibv_mr_init_attr* mr_init_attr) {
  if (IsForeign(pd)) return MRC_REAL(ibv_reg_mr_ex)(pd, mr_init_attr);
  return NullOnFailure<ibv_mr>(
      __func__, {{"pd", Ours(pd)}, {"mr_init_attr", mr_init_attr}},
      [&] { return RegisterExtended(*Ours(pd), *mr_init_attr); });
}
#endif

int ibv_dereg_mr(ibv_mr* mr) {
  if (IsForeign(mr)) return MRC_REAL(ibv_dereg_mr)(mr);
  return ErrnoOnFailure(__func__, {}, [&] { return api::Destroy(Ours(mr)); });
}

}  // extern "C"
}  // namespace mrc::verbs
