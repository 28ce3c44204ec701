// What lies behind our ibv_ah.

#ifndef MRC_VERBS_ADDRESS_HANDLE_H_
#define MRC_VERBS_ADDRESS_HANDLE_H_

#include <infiniband/verbs.h>

#include "api/verbs_objects.h"
#include "message/service.h"

namespace mrc::verbs {

struct AddressHandle final : ibv_ah, api::Handle {
  AddressHandle(api::ProtectionDomain& domain,
                const message::Destination& route)
      : ibv_ah{domain.context, &domain, 0}, domain(&domain), route(route) {}

  const api::Use<api::ProtectionDomain> domain;
  const message::Destination route;  // Each request adds the QP and the Q_Key.
};

}  // namespace mrc::verbs

#endif  // MRC_VERBS_ADDRESS_HANDLE_H_
