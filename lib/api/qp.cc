// Creates, changes, queries and destroys queue pairs, and posts to them.

#include <cerrno>
#include <memory>

#include "api/entry_point.h"
#include "api/objects.h"

namespace mrc::api {
namespace {

absl::StatusOr<mrc_qp*> CreateQp(mrc_context& context, mrc_qp_init_attr& attr) {
  const QpBase::Setup setup{attr.pd, attr.send_cq, attr.recv_cq, attr.cap,
                            attr.sq_sig_all != 0};
  absl::Status status = QpBase::Check(context, setup);
  status.Update(CheckRange("protocol_version", attr.protocol_version,
                           MRC_PROTOCOL_VERSION_0, MRC_PROTOCOL_VERSION_1));
  if (status.ok() && (attr.send_cq->ev_events || attr.recv_cq->ev_events)) {
    return Error(EINVAL, "send_cq or recv_cq is for EV events");
  }
  constexpr uint64_t kWrites =
      IBV_QP_EX_WITH_RDMA_WRITE | IBV_QP_EX_WITH_RDMA_WRITE_WITH_IMM;
  if (context.device().config().transport.strict &&
      (attr.send_ops_flags & ~kWrites) != 0) {
    status.Update(Error(EOPNOTSUPP,
                        "with MRC_STRICT, send_ops_flags may name only Write "
                        "and Write with Immediate"));
  }
  if (!status.ok()) return status;

  auto qp = std::make_unique<mrc_qp>(context, setup, attr);
  status = qp->Open();
  if (!status.ok()) return status;
  attr.cap = qp->cap();
  return qp.release();
}

absl::Status CheckPresent(const void* verbs, int verbs_mask, const void* mrc,
                          int mrc_mask) {
  if (verbs == nullptr && verbs_mask != 0) {
    return Error(EINVAL, "verbs_attr is NULL, but its mask is not 0");
  }
  if (mrc == nullptr && mrc_mask != 0) {
    return Error(EINVAL, "mrc_attr is NULL, but its mask is not 0");
  }
  return absl::OkStatus();
}

}  // namespace

extern "C" {

mrc_qp* mrc_create_qp(mrc_context* context, mrc_qp_init_attr* init_attr) {
  return NullOnFailure<mrc_qp>(__func__,
                               {{"context", context}, {"init_attr", init_attr}},
                               [&] { return CreateQp(*context, *init_attr); });
}

int mrc_destroy_qp(mrc_qp* qp) {
  return ErrnoOnFailure(__func__, {}, [&] { return Destroy(qp); });
}

int mrc_modify_qp(mrc_qp* qp, ibv_qp_attr* verbs_attr, int verbs_mask,
                  mrc_qp_attr* mrc_attr, int mrc_mask) {
  return ErrnoOnFailure(__func__, {{"qp", qp}}, [&] {
    absl::Status status =
        CheckPresent(verbs_attr, verbs_mask, mrc_attr, mrc_mask);
    if (!status.ok()) return status;
    return qp->Modify({.verbs = verbs_attr,
                       .verbs_mask = static_cast<unsigned>(verbs_mask),
                       .mrc = mrc_attr,
                       .mrc_mask = static_cast<unsigned>(mrc_mask)},
                      qp->owner()->device().config().transport.strict);
  });
}

// As in verbs, a mask is the least that is wanted: every field is filled in.
int mrc_query_qp(mrc_qp* qp, ibv_qp_attr* verbs_attr, int verbs_mask,
                 mrc_qp_attr* mrc_attr, int mrc_mask,
                 mrc_qp_init_attr* init_attr) {
  return ErrnoOnFailure(__func__, {{"qp", qp}}, [&] {
    absl::Status status =
        CheckPresent(verbs_attr, verbs_mask, mrc_attr, mrc_mask);
    if (!status.ok()) return status;
    qp->Query(verbs_attr, mrc_attr);
    if (init_attr != nullptr) *init_attr = qp->granted;
    return absl::OkStatus();
  });
}

int mrc_get_qpn(mrc_qp* qp, uint32_t* qpn) {
  return MinusOneOnFailure(__func__, {{"qp", qp}, {"qpn", qpn}}, [&] {
    *qpn = qp->device_qp().qpn().value();
    return absl::OkStatus();
  });
}

int mrc_post_send(mrc_qp* qp, ibv_send_wr* wr, ibv_send_wr** bad_wr) {
  const int result =
      ErrnoOnFailure(__func__, {{"qp", qp}}, [&] { return qp->Post(wr); });
  if (result != 0 && bad_wr != nullptr) *bad_wr = wr;
  return result;
}

int mrc_post_recv(mrc_qp* qp, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  const int result =
      MinusOneOnFailure(__func__, {{"qp", qp}}, [&] { return qp->Post(wr); });
  if (result != 0 && bad_wr != nullptr) *bad_wr = wr;
  return result;
}

}  // extern "C"
}  // namespace mrc::api
