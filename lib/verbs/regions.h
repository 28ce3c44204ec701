// What lies behind our ibv_mw.

#ifndef MRC_VERBS_REGIONS_H_
#define MRC_VERBS_REGIONS_H_

#include <infiniband/verbs.h>

#include "api/verbs_objects.h"

namespace mrc::verbs {

using api::Ours;

struct Window final : ibv_mw, api::Handle {
  Window(api::ProtectionDomain& domain, ibv_mw_type type, uint32_t key)
      : ibv_mw{domain.context, &domain, key, key, type},
        domain(&domain),
        key(key) {}
  ~Window() { domain->device().windows().Remove(key); }

  const api::Use<api::ProtectionDomain> domain;
  const uint32_t key;  // As it was at first.
};

void AddMemoryOperations(verbs_context& table);

}  // namespace mrc::verbs

#endif  // MRC_VERBS_REGIONS_H_
