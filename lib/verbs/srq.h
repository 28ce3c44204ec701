// What lies behind our ibv_srq.

#ifndef MRC_VERBS_SRQ_H_
#define MRC_VERBS_SRQ_H_

#include <infiniband/verbs.h>

#include "api/verbs_objects.h"
#include "message/receives.h"

namespace mrc::verbs {

struct VerbsSrq final : ibv_srq, api::Handle, api::EventSource {
  VerbsSrq(api::ProtectionDomain& domain, const ibv_srq_init_attr& attr);
  ~VerbsSrq();

  const api::Use<api::ProtectionDomain> domain;
  const uint32_t max_sges;
  message::SharedReceives receives;
};

// It must not be foreign. NULL stays NULL.
inline VerbsSrq* Ours(ibv_srq* srq) { return static_cast<VerbsSrq*>(srq); }

void AddSrqOperations(verbs_context& table);

}  // namespace mrc::verbs

#endif  // MRC_VERBS_SRQ_H_
