#include "verbs/qp.h"

#include <algorithm>
#include <bit>
#include <cerrno>
#include <memory>
#include <utility>

#include "api/entry_point.h"
#include "api/forward.h"
#include "api/qp_post.h"
#include "verbs/cq.h"
#include "verbs/lids.h"

namespace mrc::verbs {
namespace {

using api::ErrnoOnFailure;
using api::IsForeign;

absl::Status CheckKind(const api::VerbsContext& owner,
                       const ibv_qp_init_attr& attr) {
  if (OpcodesOf(attr.qp_type) == 0)
    return Error(EOPNOTSUPP,
                 "qp_type must be IBV_QPT_RC, IBV_QPT_UC or IBV_QPT_UD");
  if (attr.srq != nullptr && attr.srq->context != &owner.context)
    return Error(EINVAL, "srq belongs to another context");
  if (IsForeign(attr.send_cq) || IsForeign(attr.recv_cq)) {
    return Error(EINVAL, "send_cq or recv_cq belongs to another device");
  }
  return absl::OkStatus();
}

absl::Status CheckExtensions(const ibv_qp_init_attr_ex& attr) {
  const auto given = [&](uint32_t bits) {
    return (attr.comp_mask & bits) != 0;
  };
  constexpr uint32_t kKnown = IBV_QP_INIT_ATTR_PD |
                              IBV_QP_INIT_ATTR_CREATE_FLAGS |
                              IBV_QP_INIT_ATTR_SEND_OPS_FLAGS;
  if (given(~kKnown) ||
      (given(IBV_QP_INIT_ATTR_CREATE_FLAGS) && attr.create_flags != 0)) {
    return Error(EOPNOTSUPP, "the only extensions are pd and send_ops_flags");
  }
  // An opcode's flag is the bit of its number.
  static_assert(IBV_QP_EX_WITH_SEND_WITH_INV == 1 << IBV_WR_SEND_WITH_INV);
  const uint64_t lacking = attr.send_ops_flags & ~OpcodesOf(attr.qp_type);
  if (given(IBV_QP_INIT_ATTR_SEND_OPS_FLAGS) && lacking != 0) {
    return Error(
        EOPNOTSUPP,
        "send_ops_flags names an operation that this type of QP lacks: ",
        api::NameOf(ibv_wr_opcode(std::min(std::countr_zero(lacking), 15))));
  }
  return given(IBV_QP_INIT_ATTR_PD)
             ? absl::OkStatus()
             : Error(EINVAL, "comp_mask lacks IBV_QP_INIT_ATTR_PD");
}

ibv_qp* Public(VerbsQp* qp) { return qp != nullptr ? &qp->qp_base : nullptr; }

ibv_qp* CreateQpEx(ibv_context* context, ibv_qp_init_attr_ex* attr) {
  return Public(api::NullOnFailure<VerbsQp>(
      "ibv_create_qp_ex", {{"context", Ours(context)}, {"attr", attr}},
      [&]() -> absl::StatusOr<VerbsQp*> {
        if (absl::Status status = CheckExtensions(*attr); !status.ok()) {
          return status;
        }
        ibv_qp_init_attr plain{attr->qp_context, attr->send_cq, attr->recv_cq,
                               attr->srq,        attr->cap,     attr->qp_type,
                               attr->sq_sig_all};
        absl::StatusOr<VerbsQp*> qp =
            VerbsQp::Create(*Ours(context), attr->pd, plain);
        attr->cap = plain.cap;
        return qp;
      }));
}

template <typename WorkRequest>
int Post(const char* function, ibv_qp* qp, WorkRequest* wr,
         WorkRequest** bad_wr) {
  const int error = ErrnoOnFailure(function, {{"qp", Ours(qp)}},
                                   [&] { return Ours(qp)->Post(wr); });
  if (error != 0 && bad_wr != nullptr) *bad_wr = wr;
  return error;
}

}  // namespace

absl::StatusOr<VerbsQp*> VerbsQp::Create(api::VerbsContext& owner, ibv_pd* pd,
                                         ibv_qp_init_attr& attr) {
  absl::Status status = CheckKind(owner, attr);
  if (!status.ok()) return status;
  Setup setup{pd, Ours(attr.send_cq), Ours(attr.recv_cq), attr.cap,
              attr.sq_sig_all != 0};
  if (attr.srq != nullptr) setup.cap.max_recv_wr = setup.cap.max_recv_sge = 0;
  setup.cap.max_recv_sge = std::max(setup.cap.max_recv_sge, 1U);
  status = Check(owner, setup);
  // libfabric finds the limit by asking for more and more.
  static std::atomic<bool> met_inline_limit = false;
  if (setup.cap.max_inline_data == kMaxInlineSize) met_inline_limit = true;
  if (setup.cap.max_inline_data > kMaxInlineSize && met_inline_limit)
    return api::Unlogged(status);
  if (!status.ok()) return status;

  std::unique_ptr<VerbsQp> qp(new VerbsQp(owner, setup, attr));
  status = qp->Open(message::Setup{
      .datagrams = attr.qp_type == IBV_QPT_UD,
      .max_receive_sges = qp->cap().max_recv_sge,
      .shared = attr.srq != nullptr ? &Ours(attr.srq)->receives : nullptr});
  if (!status.ok()) return status;
  qp->qp_base.handle = qp->qp_base.qp_num = qp->device_qp().qpn().value();
  attr.cap = qp->cap();
  return qp.release();
}

VerbsQp::VerbsQp(api::VerbsContext& owner, const Setup& setup,
                 const ibv_qp_init_attr& attr)
    : ibv_qp_ex{}, QpBase(owner, setup), granted_(attr), srq_(Ours(attr.srq)) {
  granted_.cap = cap();
  qp_base.context = &owner.context;
  qp_base.qp_context = attr.qp_context;
  qp_base.pd = setup.pd;
  qp_base.send_cq = attr.send_cq;
  qp_base.recv_cq = attr.recv_cq;
  qp_base.srq = attr.srq;
  qp_base.qp_type = attr.qp_type;
  RequestBuilder::Install(*this);
}

absl::Status VerbsQp::Change(ibv_qp_attr attr, unsigned mask) {
  if ((mask & IBV_QP_AV) != 0) ResolveLid(owner()->device(), attr.ah_attr);
  // MRC_STRICT asks for the masks of mrc.h, which are not those of RC.
  absl::Status status = Modify({.verbs = &attr,
                                .verbs_mask = mask,
                                .datagrams = granted_.qp_type == IBV_QPT_UD},
                               false);
  if (status.ok()) Describe(&attr, nullptr);
  return status;
}

void VerbsQp::Describe(ibv_qp_attr* attr, ibv_qp_init_attr* init_attr) {
  Query(attr, nullptr);
  if (attr != nullptr) {
    __atomic_store_n(&qp_base.state, attr->qp_state, __ATOMIC_RELAXED);
  }
  if (init_attr != nullptr) *init_attr = granted_;
}

void AddQpOperations(verbs_context& table) {
  table.create_qp_ex = CreateQpEx;
  table.context.ops.post_send = [](auto... arguments) {
    return Post("ibv_post_send", arguments...);
  };
  table.context.ops.post_recv = [](auto... arguments) {
    return Post("ibv_post_recv", arguments...);
  };
}

extern "C" {

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  if (IsForeign(pd)) return MRC_REAL(ibv_create_qp)(pd, qp_init_attr);
  return Public(api::NullOnFailure<VerbsQp>(
      __func__, {{"pd", Ours(pd)}, {"qp_init_attr", qp_init_attr}},
      [&] { return VerbsQp::Create(*Ours(pd->context), pd, *qp_init_attr); }));
}

int ibv_destroy_qp(ibv_qp* qp) {
  if (IsForeign(qp)) return MRC_REAL(ibv_destroy_qp)(qp);
  return ErrnoOnFailure(__func__, {}, [&] { return api::Destroy(Ours(qp)); });
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask) {
  if (IsForeign(qp)) return MRC_REAL(ibv_modify_qp)(qp, attr, attr_mask);
  return ErrnoOnFailure(__func__, {{"qp", Ours(qp)}, {"attr", attr}},
                        [&] { return Ours(qp)->Change(*attr, attr_mask); });
}

int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int attr_mask,
                 ibv_qp_init_attr* init_attr) {
  if (IsForeign(qp)) {
    return MRC_REAL(ibv_query_qp)(qp, attr, attr_mask, init_attr);
  }
  return ErrnoOnFailure(__func__, {{"qp", Ours(qp)}}, [&] {
    Ours(qp)->Describe(attr, init_attr);
    return absl::OkStatus();
  });
}

ibv_qp_ex* ibv_qp_to_qp_ex(ibv_qp* qp) {
  return IsForeign(qp) ? MRC_REAL(ibv_qp_to_qp_ex)(qp) : Ours(qp);
}

// Only the end of a packet is sure to be stored after what comes before it.
int ibv_query_qp_data_in_order(ibv_qp* qp, ibv_wr_opcode op, uint32_t flags) {
  return IsForeign(qp) ? MRC_REAL(ibv_query_qp_data_in_order)(qp, op, flags)
                       : 0;
}

}  // extern "C"
}  // namespace mrc::verbs
