// If the installed libibverbs is too old to have one of these, it is done here
// with older calls, for other providers' devices too.

#include "verbs/regions_newer.h"

#include <sys/mman.h>

#include <cerrno>

#include "api/entry_point.h"
#include "api/forward.h"
#include "api/verbs_objects.h"

namespace mrc::verbs {
namespace {

using api::IsForeign;
using api::MinusOneOnFailure;
using api::NullOnFailure;

struct Buffer {
  const ibv_pd* domain;
  void* address;
  size_t size;
};

// An ibv_buf is opaque, so its address must tell whose it is. Ours are odd.
ibv_buf* HandleOf(Buffer* buffer) {
  return reinterpret_cast<ibv_buf*>(reinterpret_cast<char*>(buffer) + 1);
}
Buffer* OurBuffer(ibv_buf* handle) {
  return reinterpret_cast<uintptr_t>(handle) % 2 == 1
             ? reinterpret_cast<Buffer*>(reinterpret_cast<char*>(handle) - 1)
             : nullptr;
}

bool NamesOurBuffer(const RegionAttributes* attr) {
  return attr != nullptr && (attr->mask & RegionAttributes::kBuffer) != 0 &&
         OurBuffer(attr->buffer) != nullptr;
}

absl::Status CheckBuffer(const ibv_pd* pd, const RegionAttributes& attr) {
  const Buffer* buffer = OurBuffer(attr.buffer);
  if (buffer == nullptr || buffer->domain != pd) {
    return Error(EINVAL, "buf must come from ibv_alloc_buf with the same pd");
  }
  const uintptr_t offset = reinterpret_cast<uintptr_t>(attr.address) -
                           reinterpret_cast<uintptr_t>(buffer->address);
  if (offset > buffer->size || attr.length > buffer->size - offset) {
    return Error(EINVAL, "addr and length must lie within the buffer's ",
                 buffer->size, " bytes");
  }
  return absl::OkStatus();
}

absl::Status CheckAttributes(const ibv_pd* pd, const RegionAttributes& attr) {
  using Attr = RegionAttributes;
  if (attr.mask != (Attr::kIova | Attr::kFd | Attr::kFdOffset) &&
      (attr.mask & ~(Attr::kIova | Attr::kBuffer)) != Attr::kAddress) {
    return Error(EOPNOTSUPP,
                 "comp_mask must name an address, with or without an iova and "
                 "a buf, or else an fd, its offset and an iova");
  }
  return (attr.mask & Attr::kBuffer) != 0 ? CheckBuffer(pd, attr)
                                          : absl::OkStatus();
}

ibv_mr* RegisterAs(const char* function, ibv_pd* pd,
                   const RegionAttributes* attr) {
  if (api::ErrnoOnFailure(function, {{"pd", pd}, {"mr_init_attr", attr}},
                          [&] { return CheckAttributes(pd, *attr); }) != 0) {
    return nullptr;
  }
  const uint64_t iova = (attr->mask & RegionAttributes::kIova) != 0
                            ? attr->iova
                            : reinterpret_cast<uintptr_t>(attr->address);
  if ((attr->mask & RegionAttributes::kFd) != 0) {
    return ibv_reg_dmabuf_mr(pd, attr->fd_offset, attr->length, iova, attr->fd,
                             attr->access);
  }
  return ibv_reg_mr_iova2(pd, attr->address, attr->length, iova, attr->access);
}

}  // namespace

extern "C" {

ibv_mr* ibv_reg_mr_ex(ibv_pd* pd, ibv_mr_init_attr* mr_init_attr) {
  const auto* attr = reinterpret_cast<const RegionAttributes*>(mr_init_attr);
  if (IsForeign(pd) && !NamesOurBuffer(attr)) {
    if (const auto real = MRC_REAL(ibv_reg_mr_ex))
      return real(pd, mr_init_attr);
  }
  return RegisterAs(__func__, pd, attr);
}

void* ibv_alloc_buf(ibv_pd* pd, size_t size, ibv_buf** buf) {
  if (IsForeign(pd)) {
    if (const auto real = MRC_REAL(ibv_alloc_buf)) return real(pd, size, buf);
  }
  return NullOnFailure<void>(
      __func__, {{"pd", pd}, {"buf", buf}}, [&]() -> absl::StatusOr<void*> {
        void* address = mmap(nullptr, size, PROT_READ | PROT_WRITE,
                             MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (address == MAP_FAILED) {
          return SystemError(absl::StrCat("cannot allocate ", size, " bytes"));
        }
        *buf = HandleOf(new Buffer{pd, address, size});
        return address;
      });
}

void ibv_free_buf(ibv_buf* buf) {
  if (const Buffer* buffer = OurBuffer(buf)) {
    munmap(buffer->address, buffer->size);
    delete buffer;
  } else if (buf != nullptr) {
    MRC_REAL(ibv_free_buf)(buf);
  }
}

ibv_mr* ibv_reg_buf_mr(ibv_pd* pd, ibv_buf* buf, void* addr, size_t length,
                       int access) {
  if (IsForeign(pd) && OurBuffer(buf) == nullptr) {
    if (const auto real = MRC_REAL(ibv_reg_buf_mr)) {
      return real(pd, buf, addr, length, access);
    }
  }
  const RegionAttributes attr{
      .length = length,
      .access = access,
      .mask = RegionAttributes::kAddress | RegionAttributes::kBuffer,
      .address = addr,
      .buffer = buf};
  return RegisterAs(__func__, pd, &attr);
}

int ibv_export_buf_dmabuf_fd(ibv_buf* buf) {
  if (buf != nullptr && OurBuffer(buf) == nullptr) {
    if (const auto real = MRC_REAL(ibv_export_buf_dmabuf_fd)) return real(buf);
  }
  return MinusOneOnFailure(__func__, {{"buf", buf}}, [] {
    return Error(ENODATA, "the buffer has no dma-buf to export");
  });
}

}  // extern "C"
}  // namespace mrc::verbs
