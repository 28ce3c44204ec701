// The verbs that our devices lack. libibverbs's own versions would follow
// private pointers, so each that could be handed one of our objects is here.

#include <sys/stat.h>

#include <cerrno>
#include <string_view>

#include "api/entry_point.h"
#include "api/forward.h"
#include "api/verbs_objects.h"

struct ibv_comp_cntr;
struct ibv_comp_cntr_caps;
struct ibv_comp_cntr_init_attr;
struct ibv_dmah;
struct ibv_dmah_init_attr;
struct ibv_qp_attach_comp_cntr_attr;

namespace mrc::verbs {
namespace {

void Refuse(const char* function) {
  api::ErrnoOnFailure(function, {}, [&] {
    const absl::Status status =
        Error(EOPNOTSUPP, "not supported on an MRC device");
    // Programs call this one only to learn whether it is.
    return std::string_view(function) == "ibv_query_ece" ? api::Unlogged(status)
                                                         : status;
  });
}

}  // namespace

// The parameter called `object` decides whose call it is.
#define MRC_UNSUPPORTED(Result, failure, name, parameters, ...) \
  extern "C" Result name parameters {                           \
    if (api::IsForeign(object) && MRC_REAL(name) != nullptr) {  \
      return MRC_REAL(name)(__VA_ARGS__);                       \
    }                                                           \
    Refuse(#name);                                              \
    return failure;                                             \
  }

// clang-format off


MRC_UNSUPPORTED(int, EOPNOTSUPP, ibv_attach_mcast,
    (ibv_qp* object, const ibv_gid* gid, uint16_t lid), object, gid, lid)
MRC_UNSUPPORTED(int, EOPNOTSUPP, ibv_detach_mcast,
    (ibv_qp* object, const ibv_gid* gid, uint16_t lid), object, gid, lid)
MRC_UNSUPPORTED(int, EOPNOTSUPP, ibv_query_ece,
    (ibv_qp* object, ibv_ece* ece), object, ece)
MRC_UNSUPPORTED(int, EOPNOTSUPP, ibv_set_ece,
    (ibv_qp* object, ibv_ece* ece), object, ece)
MRC_UNSUPPORTED(int, -EOPNOTSUPP, ibv_resolve_eth_l2_from_gid,
    (ibv_context* object, ibv_ah_attr* attr, uint8_t mac[ETHERNET_LL_SIZE],
     uint16_t* vlan),
    object, attr, mac, vlan)

MRC_UNSUPPORTED(ibv_pd*, nullptr, ibv_import_pd,
    (ibv_context* object, uint32_t handle), object, handle)
MRC_UNSUPPORTED(ibv_mr*, nullptr, ibv_import_mr,
    (ibv_pd* object, uint32_t handle), object, handle)
MRC_UNSUPPORTED(ibv_dm*, nullptr, ibv_import_dm,
    (ibv_context* object, uint32_t handle), object, handle)
MRC_UNSUPPORTED(void, void(), ibv_unimport_pd, (ibv_pd* object), object)
MRC_UNSUPPORTED(void, void(), ibv_unimport_mr, (ibv_mr* object), object)

// Newer than the oldest rdma-core that we build with.
MRC_UNSUPPORTED(ibv_dmah*, nullptr, ibv_alloc_dmah,
    (ibv_context* object, ibv_dmah_init_attr* attr), object, attr)
MRC_UNSUPPORTED(ibv_comp_cntr*, nullptr, ibv_create_comp_cntr,
    (ibv_context* object, ibv_comp_cntr_init_attr* attr), object, attr)
MRC_UNSUPPORTED(int, EOPNOTSUPP, ibv_qp_attach_comp_cntr,
    (ibv_qp* object, ibv_comp_cntr* counter,
     ibv_qp_attach_comp_cntr_attr* attr),
    object, counter, attr)
// clang-format on

// Another provider's descriptor is of its device file.
extern "C" ibv_context* ibv_import_device(int cmd_fd) {
  struct stat status {};
  if (fstat(cmd_fd, &status) != 0 || S_ISCHR(status.st_mode))
    return MRC_REAL(ibv_import_device)(cmd_fd);
  Refuse(__func__);
  return nullptr;
}

// These two are only questions, so the answer is no error to log.
extern "C" int ibv_get_device_index(ibv_device* device) {
  return api::IsForeign(device) ? MRC_REAL(ibv_get_device_index)(device) : -1;
}
extern "C" int _ibv_query_comp_cntr_caps(ibv_context* context,
                                         ibv_comp_cntr_caps* caps,
                                         size_t size) {
  const auto real = MRC_REAL(_ibv_query_comp_cntr_caps);
  return api::IsForeign(context) && real != nullptr ? real(context, caps, size)
                                                    : EOPNOTSUPP;
}

}  // namespace mrc::verbs
