// What the posts of mrc.h and of verbs share.

#ifndef MRC_API_QP_POST_H_
#define MRC_API_QP_POST_H_

#include <infiniband/verbs.h>

#include <span>
#include <string>

#include "api/qp_base.h"
#include "base/uninitialized.h"

namespace mrc::api {

// As verbs.h spells it.
std::string NameOf(ibv_wr_opcode opcode);

// Scatter lists are passed on without a copy.
inline std::span<const Sge> SgesOf(const auto& wr) {
  static_assert(sizeof(Sge) == sizeof(ibv_sge) &&
                offsetof(Sge, address) == offsetof(ibv_sge, addr) &&
                offsetof(Sge, length) == offsetof(ibv_sge, length) &&
                offsetof(Sge, key) == offsetof(ibv_sge, lkey));
  return {reinterpret_cast<const Sge*>(wr.sg_list),
          static_cast<uint32_t>(wr.num_sge)};
}

// `limit` names `most`.
absl::Status BadSges(const char* limit, uint32_t most, int count);

inline absl::Status CheckSges(const auto& wr, const char* limit,
                              uint32_t most) {
  const bool good = static_cast<uint32_t>(wr.num_sge) <= most &&
                    (wr.num_sge == 0 || wr.sg_list != nullptr);
  return good ? absl::OkStatus() : BadSges(limit, most, wr.num_sge);
}

// Converts and posts a list, a batch at a time. Leaves `next` at the first
// request that was not taken.
template <typename Request, typename WorkRequest, typename Convert>
absl::Status PostList(
    const QpBase& qp, WorkRequest*& next,
    DeviceQp::Posted (DeviceQp::*post)(std::span<const Request>),
    const Convert& convert) {
  Uninitialized<Request, kMaxBatch> room;
  const std::span batch = room.span();
  absl::Status status;
  while (next != nullptr && status.ok()) {
    size_t count = 0;
    for (const WorkRequest* wr = next; wr != nullptr && count < batch.size();
         wr = wr->next) {
      status = convert(*wr, batch[count]);
      if (!status.ok()) break;
      ++count;
    }
    if (count == 0) break;
    const DeviceQp::Posted posted =
        (qp.device_qp().*post)({batch.data(), count});
    for (size_t i = 0; i < posted.count; ++i) next = next->next;
    if (posted.result != PostResult::kOk) return qp.Refusal(posted.result);
  }
  return status;
}

}  // namespace mrc::api

#endif  // MRC_API_QP_POST_H_
