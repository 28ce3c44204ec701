// The MRC and verbs libraries. Both are loaded at run time: were ours linked,
// their symbols would take the place of another vendor's.

#ifndef MRC_PERFTEST_RDMA_LIBRARY_H_
#define MRC_PERFTEST_RDMA_LIBRARY_H_

#include <mrc/mrc.h>
#include <mrc/mrc_ext.h>

#include <memory>

#include "absl/status/statusor.h"
#include "rdma/choice.h"

// verbs.h hides these behind inline functions that need it to be linked.
#undef ibv_query_port
#undef ibv_reg_mr

// clang-format off
#define MRC_PERF_VERBS_CALLS(X) \
  X(ibv_get_device_list) X(ibv_free_device_list) X(ibv_get_device_name) \
  X(ibv_open_device) X(ibv_close_device) X(ibv_query_port) X(ibv_query_gid) \
  X(ibv_alloc_pd) X(ibv_dealloc_pd) X(ibv_reg_mr) X(ibv_dereg_mr) \
  X(ibv_query_device) X(ibv_wc_status_str)
#define MRC_PERF_MRC_CALLS(X) \
  X(mrc_query_device) X(mrc_create_context) X(mrc_destroy_context) \
  X(mrc_create_cq) X(mrc_poll_cq) X(mrc_destroy_cq) \
  X(mrc_create_qp_hint) X(mrc_destroy_qp_hint) \
  X(mrc_create_qp) X(mrc_modify_qp) X(mrc_get_qpn) X(mrc_destroy_qp) \
  X(mrc_post_send) X(mrc_post_recv)
#define MRC_PERF_EXTENSION_CALLS(X) \
  X(mrc_ext_last_error) X(mrc_ext_qp_error) X(mrc_ext_query_device) \
  X(mrc_ext_query_counters) X(mrc_ext_query_paths)
// clang-format on

namespace mrc::perf {

struct Library {
  // They stay loaded, as their threads may outlive a dlclose.
  static absl::StatusOr<Library> Load(const DeviceChoice& choice);

  // For a call that has just failed, and has set errno or returned `code`.
  absl::Status CallError(const char* call, int code = 0) const;

  // If not, the mrc_ext_ functions must not be called.
  bool has_extensions = true;

#define MRC_PERF_MEMBER(name) decltype(&::name) name = nullptr;
  MRC_PERF_VERBS_CALLS(MRC_PERF_MEMBER)
  MRC_PERF_MRC_CALLS(MRC_PERF_MEMBER)
  MRC_PERF_EXTENSION_CALLS(MRC_PERF_MEMBER)
  // Null if the verbs library lacks them.
  MRC_PERF_MEMBER(ibv_reg_dmabuf_mr)
  MRC_PERF_MEMBER(mrc_ext_get_device_list)
#undef MRC_PERF_MEMBER
};

// Holds a library's object, and the function that destroys it.
template <typename T>
struct Release {
  void operator()(T* object) const { destroy(object); }

  int (*destroy)(T*) = nullptr;
};
template <typename T>
using Owned = std::unique_ptr<T, Release<T>>;

}  // namespace mrc::perf

#endif  // MRC_PERFTEST_RDMA_LIBRARY_H_
