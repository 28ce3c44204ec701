#include "verbs/srq.h"

#include <algorithm>

#include "api/entry_point.h"
#include "api/forward.h"
#include "api/qp_post.h"
#include "verbs/cq.h"

namespace mrc::verbs {
namespace {

using api::CheckRange;
using api::ErrnoOnFailure;
using api::IsForeign;

absl::Status Post(VerbsSrq& srq, ibv_recv_wr*& next) {
  for (; next != nullptr; next = next->next) {
    absl::Status status =
        api::CheckSges(*next, "the SRQ's max_sge", srq.max_sges);
    if (!status.ok()) return status;
    if (srq.receives.Post({next->wr_id, api::SgesOf(*next)}) != PostResult::kOk)
      return api::QueueFull();
  }
  return absl::OkStatus();
}

int PostReceive(ibv_srq* srq, ibv_recv_wr* wr, ibv_recv_wr** bad_wr) {
  const int error = ErrnoOnFailure("ibv_post_srq_recv", {{"srq", Ours(srq)}},
                                   [&] { return Post(*Ours(srq), wr); });
  if (error != 0 && bad_wr != nullptr) *bad_wr = wr;
  return error;
}

absl::Status Modify(message::SharedReceives& receives, const ibv_srq_attr& attr,
                    int mask) {
  if ((mask & ~(IBV_SRQ_MAX_WR | IBV_SRQ_LIMIT)) != 0)
    return Error(EINVAL,
                 "the mask may have only IBV_SRQ_MAX_WR and IBV_SRQ_LIMIT");
  const bool sets_limit = (mask & IBV_SRQ_LIMIT) != 0;
  const uint32_t depth =
      (mask & IBV_SRQ_MAX_WR) != 0 ? attr.max_wr : receives.limits().depth;
  absl::Status status = CheckRange("max_wr", depth, 1, kMaxQueueDepth);
  if (sets_limit)
    status.Update(CheckRange("srq_limit", attr.srq_limit, 0, depth));
  if (!status.ok()) return status;
  if (!receives.Resize(depth))
    return Error(EINVAL, "more than ", depth, " receives are posted");
  if (sets_limit) receives.SetLow(attr.srq_limit);
  return status;
}

}  // namespace

VerbsSrq::VerbsSrq(api::ProtectionDomain& domain, const ibv_srq_init_attr& attr)
    : ibv_srq{},
      domain(&domain),
      max_sges(attr.attr.max_sge),
      receives(domain.handle, {attr.attr.max_wr, max_sges}, [this] {
        Ours(context)->Raise(*this, IBV_EVENT_SRQ_LIMIT_REACHED);
      }) {
  context = domain.context;
  srq_context = attr.srq_context;
  pd = &domain;
}

VerbsSrq::~VerbsSrq() {
  Ours(context)->events().Discard(*this);
  AwaitAcknowledgements();
}

void AddSrqOperations(verbs_context& table) {
  table.context.ops.post_srq_recv = PostReceive;
}

extern "C" {

ibv_srq* ibv_create_srq(ibv_pd* pd, ibv_srq_init_attr* srq_init_attr) {
  if (IsForeign(pd)) return MRC_REAL(ibv_create_srq)(pd, srq_init_attr);
  return api::NullOnFailure<VerbsSrq>(
      __func__, {{"pd", Ours(pd)}, {"srq_init_attr", srq_init_attr}},
      [&]() -> absl::StatusOr<VerbsSrq*> {
        ibv_srq_attr& attr = srq_init_attr->attr;
        absl::Status status =
            CheckRange("max_wr", attr.max_wr, 1, kMaxQueueDepth);
        status.Update(CheckRange("max_sge", attr.max_sge, 0, kMaxSges));
        if (!status.ok()) return status;
        attr.max_sge = std::max(attr.max_sge, 1U);
        return new VerbsSrq(*Ours(pd), *srq_init_attr);
      });
}

int ibv_modify_srq(ibv_srq* srq, ibv_srq_attr* srq_attr, int srq_attr_mask) {
  if (IsForeign(srq))
    return MRC_REAL(ibv_modify_srq)(srq, srq_attr, srq_attr_mask);
  return ErrnoOnFailure(
      __func__, {{"srq", Ours(srq)}, {"srq_attr", srq_attr}},
      [&] { return Modify(Ours(srq)->receives, *srq_attr, srq_attr_mask); });
}

int ibv_query_srq(ibv_srq* srq, ibv_srq_attr* srq_attr) {
  if (IsForeign(srq)) return MRC_REAL(ibv_query_srq)(srq, srq_attr);
  return ErrnoOnFailure(
      __func__, {{"srq", Ours(srq)}, {"srq_attr", srq_attr}}, [&] {
        const auto limits = Ours(srq)->receives.limits();
        *srq_attr = {limits.depth, limits.max_sges, limits.low};
        return absl::OkStatus();
      });
}

int ibv_destroy_srq(ibv_srq* srq) {
  if (IsForeign(srq)) return MRC_REAL(ibv_destroy_srq)(srq);
  return ErrnoOnFailure(__func__, {},
                        [&] { return api::Destroy(Ours(srq), "QPs"); });
}

}  // extern "C"

}  // namespace mrc::verbs
