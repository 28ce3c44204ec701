// The structs that mrc.h leaves opaque.

#ifndef MRC_API_OBJECTS_H_
#define MRC_API_OBJECTS_H_

#include <memory>

#include "api/cq_base.h"
#include "api/qp_base.h"
#include "api/verbs_objects.h"
#include "mrc.h"

namespace mrc::api {
class EvEventFeed;
}

struct mrc_context final : mrc::api::Owner {
  mrc_context(mrc::api::VerbsContext& verbs, uint32_t api_version)
      : Owner(verbs.device(), verbs.events()),
        verbs(&verbs),
        api_version(api_version) {}

  const mrc::api::Use<mrc::api::VerbsContext> verbs;
  const uint32_t api_version;  // As declared: 0 is the newest.
};

struct mrc_comp_channel final : mrc::api::ChannelBase {
  using ChannelBase::ChannelBase;
};

struct mrc_cq final : mrc::api::CqBase {
  mrc_cq(mrc_context& context, int entries, void* user_context,
         mrc_comp_channel* channel, int vector)
      : CqBase(context, entries, channel, vector), user_context(user_context) {}

  void* const user_context;
  std::shared_ptr<mrc::api::EvEventFeed> ev_events;  // Only in a CQ for those.
};

struct mrc_qp final : mrc::api::QpBase {
  mrc_qp(mrc_context& context, const Setup& setup, const mrc_qp_init_attr& attr)
      : QpBase(context, setup), granted(attr) {
    granted.cap = cap();
  }

  mrc_qp_init_attr granted;
};

#endif  // MRC_API_OBJECTS_H_
