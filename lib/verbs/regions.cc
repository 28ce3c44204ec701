// Protection domains, memory regions and windows.

#include "verbs/regions.h"

#include <cerrno>
#include <cstdint>
#include <span>

#include "absl/cleanup/cleanup.h"
#include "api/entry_point.h"
#include "api/forward.h"
#include "api/mapping_check.h"
#include "api/verbs_objects.h"

#undef ibv_reg_mr
#undef ibv_reg_mr_iova

namespace mrc::verbs {
namespace {

using api::ErrnoOnFailure;
using api::IsForeign;
using api::NullOnFailure;

ibv_mr* Register(ibv_pd* pd, void* address, size_t length, uint64_t iova,
                 unsigned access) {
  // verbs.h chooses among the three functions, so name the one that was typed.
  return NullOnFailure<ibv_mr>("ibv_reg_mr", {{"pd", Ours(pd)}}, [&] {
    return api::MemoryRegion::Register(*Ours(pd), address, length, iova,
                                       access);
  });
}

absl::Status Reregister(api::MemoryRegion& region, int flags, ibv_pd* pd,
                        void* address, size_t length, unsigned access) {
  constexpr int kKnown = IBV_REREG_MR_CHANGE_TRANSLATION |
                         IBV_REREG_MR_CHANGE_PD | IBV_REREG_MR_CHANGE_ACCESS;
  if (flags == 0 || (flags & ~kKnown) != 0)
    return Error(EINVAL,
                 "flags must name the translation, the pd or the access");
  auto iova = reinterpret_cast<uintptr_t>(address);
  if ((flags & IBV_REREG_MR_CHANGE_TRANSLATION) == 0) {
    address = region.addr;
    length = region.length;
    iova = region.iova();
  }
  if ((flags & IBV_REREG_MR_CHANGE_PD) == 0) pd = region.pd;
  if ((flags & IBV_REREG_MR_CHANGE_ACCESS) == 0) access = region.access();
  if (pd == nullptr || IsForeign(pd) || Ours(pd)->inherited())
    return Error(EINVAL, "pd is NULL, or belongs to another device");
  return region.Change(*Ours(pd), address, length, iova, access);
}

ibv_mw* AllocateWindow(ibv_pd* pd, ibv_mw_type type) {
  return NullOnFailure<Window>(
      "ibv_alloc_mw", {{"pd", Ours(pd)}}, [&]() -> absl::StatusOr<Window*> {
        if (type != IBV_MW_TYPE_1 && type != IBV_MW_TYPE_2)
          return Error(EINVAL, "type must be IBV_MW_TYPE_1 or IBV_MW_TYPE_2");
        Device& device = Ours(pd)->device();
        const auto key = device.AddWindow(pd->handle, type == IBV_MW_TYPE_2);
        if (!key.ok()) return key.status();
        absl::Cleanup undo = [&] { device.windows().Remove(*key); };
        auto* window = new Window(*Ours(pd), type, *key);
        std::move(undo).Cancel();
        return window;
      });
}

int DeallocateWindow(ibv_mw* window) {
  return ErrnoOnFailure("ibv_dealloc_mw", {}, [&] {
    return api::Destroy(static_cast<Window*>(window));
  });
}

int BindWindow(ibv_qp* qp, ibv_mw* window, ibv_mw_bind* bind) {
  ibv_send_wr wr{};
  wr.wr_id = bind->wr_id;
  wr.opcode = IBV_WR_BIND_MW;
  wr.send_flags = bind->send_flags;
  wr.bind_mw = {window, ibv_inc_rkey(window->rkey), bind->bind_info};
  ibv_send_wr* refused = nullptr;
  const int error = ibv_post_send(qp, &wr, &refused);
  if (error == 0) window->rkey = wr.bind_mw.rkey;
  return error;
}

int Advise(ibv_pd* pd, ibv_advise_mr_advice advice, uint32_t /*flags*/,
           ibv_sge* list, uint32_t count) {
  return ErrnoOnFailure(
      "ibv_advise_mr", {{"pd", Ours(pd)}, {"sg_list", list}}, [&] {
        // The engines use the CPU's page tables, so these are all there is to
        // fill.
        absl::Status status;
        if (advice == IBV_ADVISE_MR_ADVICE_PREFETCH_NO_FAULT) return status;
        for (const ibv_sge& sge : std::span(list, count)) {
          // NOLINTNEXTLINE(performance-no-int-to-ptr): verbs gives it as a
          // number.
          const auto* address = reinterpret_cast<const void*>(sge.addr);
          status.Update(
              api::CheckMapping(address, sge.length,
                                advice == IBV_ADVISE_MR_ADVICE_PREFETCH_WRITE));
        }
        return status;
      });
}

}  // namespace

void AddMemoryOperations(verbs_context& table) {
  table.context.ops.alloc_mw = AllocateWindow;
  table.context.ops.dealloc_mw = DeallocateWindow;
  table.context.ops.bind_mw = BindWindow;
  table.advise_mr = Advise;
}

extern "C" {

ibv_pd* ibv_alloc_pd(ibv_context* context) {
  if (IsForeign(context)) return MRC_REAL(ibv_alloc_pd)(context);
  return NullOnFailure<ibv_pd>(__func__, {{"context", Ours(context)}}, [&] {
    return absl::StatusOr<ibv_pd*>(new api::ProtectionDomain(*Ours(context)));
  });
}

int ibv_dealloc_pd(ibv_pd* pd) {
  if (IsForeign(pd)) return MRC_REAL(ibv_dealloc_pd)(pd);
  return ErrnoOnFailure(__func__, {}, [&] {
    return api::Destroy(Ours(pd),
                        "QPs, regions, windows, SRQs and address handles");
  });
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
    auto region = api::MemoryRegion::RegisterDmabuf(*Ours(pd), fd, offset,
                                                    length, iova, access);
    // UCX and NCCL pass -1 to learn whether dma-bufs are supported.
    if (fd == -1 && !region.ok()) region = api::Unlogged(region.status());
    return region;
  });
}

int ibv_dereg_mr(ibv_mr* mr) {
  if (IsForeign(mr)) return MRC_REAL(ibv_dereg_mr)(mr);
  return ErrnoOnFailure(__func__, {{"mr", static_cast<void*>(mr)}}, [&] {
    const absl::Status status = Ours(mr)->CheckUnbound();
    return status.ok() ? api::Destroy(Ours(mr)) : status;
  });
}

int ibv_rereg_mr(ibv_mr* mr, int flags, ibv_pd* pd, void* addr, size_t length,
                 int access) {
  if (IsForeign(mr))
    return MRC_REAL(ibv_rereg_mr)(mr, flags, pd, addr, length, access);
  const int error = ErrnoOnFailure(__func__, {{"mr", Ours(mr)}}, [&] {
    return Reregister(*Ours(mr), flags, pd, addr, length, access);
  });
  // This code says that the old region is still good.
  return error == 0 ? 0 : IBV_REREG_MR_ERR_INPUT;
}

}  // extern "C"
}  // namespace mrc::verbs
