// What lies behind our ibv_comp_channel and ibv_cq.

#ifndef MRC_VERBS_CQ_H_
#define MRC_VERBS_CQ_H_

#include <infiniband/verbs.h>

#include <memory>
#include <mutex>

#include "api/cq_base.h"
#include "api/verbs_objects.h"

namespace mrc::verbs {

struct Channel final : ibv_comp_channel, api::ChannelBase {
  Channel(api::VerbsContext& owner, std::unique_ptr<api::EventQueue> events);
  ~Channel();
};

// Every one is extended: ibv_cq is the start of ibv_cq_ex.
struct VerbsCq final : ibv_cq_ex, api::CqBase {
  VerbsCq(api::VerbsContext& owner, int entries, void* user_context,
          Channel* events, int vector);
  ~VerbsCq();

  // Held from ibv_start_poll until ibv_end_poll.
  std::mutex polling;
  ibv_wc current{};
};

// These require an object that is not foreign. NULL stays NULL.
using api::Ours;
inline Channel* Ours(ibv_comp_channel* channel) {
  return static_cast<Channel*>(channel);
}
inline VerbsCq* Ours(ibv_cq_ex* cq) { return static_cast<VerbsCq*>(cq); }
inline VerbsCq* Ours(ibv_cq* cq) {
  return Ours(reinterpret_cast<ibv_cq_ex*>(cq));
}

void AddCqOperations(verbs_context& table);

}  // namespace mrc::verbs

#endif  // MRC_VERBS_CQ_H_
