// What lies behind our ibv_qp: an MRC QP with RC's layer on top.

#ifndef MRC_VERBS_QP_H_
#define MRC_VERBS_QP_H_

#include <infiniband/verbs.h>

#include <cassert>
#include <cstdint>

#include "absl/status/statusor.h"
#include "api/qp_base.h"
#include "verbs/request_builder.h"

namespace mrc::verbs {

class RcLayer;

// Every one is extended: ibv_qp is the start of ibv_qp_ex.
class VerbsQp final : public ibv_qp_ex, public api::QpBase {
 public:
  // Sets attr.cap to what is granted.
  static absl::StatusOr<VerbsQp*> Create(api::VerbsContext& owner, ibv_pd* pd,
                                         ibv_qp_init_attr& attr);
  ~VerbsQp();

  absl::Status Change(ibv_qp_attr attr, unsigned mask);
  void Describe(ibv_qp_attr* attr, ibv_qp_init_attr* init_attr);

  RequestBuilder& builder() { return builder_; }
  // How many more requests the send queue takes.
  uint32_t room() const;

 private:
  VerbsQp(api::VerbsContext& owner, const Setup& setup,
          const ibv_qp_init_attr& attr);
  absl::Status OpenWithLayer();

  ibv_qp_init_attr granted_;
  uint32_t key_ = 0;
  RcLayer* layer_ = nullptr;  // QpBase owns it.
  RequestBuilder builder_;
};

// NULL stays NULL.
inline VerbsQp* Ours(ibv_qp* qp) {
  assert(qp == nullptr || !IsForeign(qp->context));
  return static_cast<VerbsQp*>(reinterpret_cast<ibv_qp_ex*>(qp));
}

void AddQpOperations(verbs_context& table);

}  // namespace mrc::verbs

#endif  // MRC_VERBS_QP_H_
