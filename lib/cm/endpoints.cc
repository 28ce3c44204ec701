// The calls that make rdma_cm look like sockets, built on the others.

#include <netdb.h>
#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

#include "cm/addresses.h"
#include "cm/call.h"
#include "cm/proxy.h"

namespace mrc::cm {
namespace {

constexpr int kResolveMs = 2000;

// With malloc, as librdmacm does, so that either may free the other's list.
bool Copy(const SocketAddress& address, sockaddr*& to, socklen_t& size) {
  if (address.any.sa_family == AF_UNSPEC) return true;
  to = static_cast<sockaddr*>(std::malloc(size = address.size()));
  if (to != nullptr) std::memcpy(to, &address, size);
  return to != nullptr;
}

int Describe(const rdma_addrinfo& hints, SocketAddress source,
             const SocketAddress& destination, rdma_addrinfo** result) {
  auto* info = static_cast<rdma_addrinfo*>(std::calloc(1, sizeof hints));
  if (info == nullptr) return -1;
  if (source.any.sa_family == AF_UNSPEC &&
      destination.any.sa_family != AF_UNSPEC &&
      (hints.ai_flags & RAI_NOROUTE) == 0) {
    source = SourceFor(destination).value_or(source);
  }
  const bool datagrams = hints.ai_qp_type != 0
                             ? hints.ai_qp_type == IBV_QPT_UD
                             : hints.ai_port_space == RDMA_PS_UDP ||
                                   hints.ai_port_space == RDMA_PS_IPOIB;
  info->ai_flags = hints.ai_flags;
  info->ai_family = destination.any.sa_family != AF_UNSPEC
                        ? destination.any.sa_family
                        : source.any.sa_family;
  info->ai_qp_type = datagrams ? IBV_QPT_UD : IBV_QPT_RC;
  info->ai_port_space = datagrams ? RDMA_PS_UDP : RDMA_PS_TCP;
  if (hints.ai_qp_type != 0) info->ai_qp_type = hints.ai_qp_type;
  if (hints.ai_port_space != 0) info->ai_port_space = hints.ai_port_space;
  if (Copy(source, info->ai_src_addr, info->ai_src_len) &&
      Copy(destination, info->ai_dst_addr, info->ai_dst_len)) {
    *result = info;
    return 0;
  }
  rdma_freeaddrinfo(info);
  return -1;
}

int Prepare(rdma_cm_id* id, const rdma_addrinfo& info, ibv_pd* pd,
            ibv_qp_init_attr* attr) {
  if (info.ai_qp_type != 0) id->qp_type = ibv_qp_type(info.ai_qp_type);
  if (attr != nullptr) attr->qp_type = id->qp_type;
  if ((info.ai_flags & RAI_PASSIVE) != 0) {
    if (rdma_bind_addr(id, info.ai_src_addr) != 0) return -1;
    if (attr != nullptr) Ours(id)->qp_for_requests = {pd, *attr};
    if (pd != nullptr) id->pd = pd;
    return 0;
  }
  if (rdma_resolve_addr(id, info.ai_src_addr, info.ai_dst_addr, kResolveMs) !=
          0 ||
      rdma_resolve_route(id, kResolveMs) != 0)
    return -1;
  return attr != nullptr ? rdma_create_qp(id, pd, attr) : 0;
}

}  // namespace

extern "C" {

int rdma_getaddrinfo(const char* node, const char* service,
                     const rdma_addrinfo* hints, rdma_addrinfo** res) {
  const rdma_addrinfo wanted = hints != nullptr ? *hints : rdma_addrinfo{};
  const bool for_infiniband =
      (wanted.ai_flags & RAI_FAMILY) != 0 && wanted.ai_family == AF_IB;
  if (const auto real =
          for_infiniband || IsRealCaller(__builtin_return_address(0))
              ? MRC_REAL_CM(rdma_getaddrinfo)
              : nullptr)
    return real(node, service, hints, res);
  if (res == nullptr ||
      (node == nullptr && service == nullptr && hints == nullptr)) {
    errno = EINVAL;
    return -1;
  }
  SocketAddress source = SocketAddress::From(
      wanted.ai_src_len != 0 ? wanted.ai_src_addr : nullptr);
  SocketAddress destination = SocketAddress::From(
      wanted.ai_dst_len != 0 ? wanted.ai_dst_addr : nullptr);
  if (node != nullptr || service != nullptr) {
    const bool passive = (wanted.ai_flags & RAI_PASSIVE) != 0;
    addrinfo query{};
    query.ai_flags =
        (passive ? AI_PASSIVE : 0) |
        ((wanted.ai_flags & RAI_NUMERICHOST) != 0 ? AI_NUMERICHOST : 0);
    query.ai_family = wanted.ai_family == AF_IB ? AF_UNSPEC : wanted.ai_family;
    query.ai_socktype = SOCK_STREAM;
    addrinfo* found = nullptr;
    if (const int error = getaddrinfo(node, service, &query, &found))
      return error;
    (passive ? source : destination) = SocketAddress::From(found->ai_addr);
    freeaddrinfo(found);
  }
  return Describe(wanted, source, destination, res);
}

void rdma_freeaddrinfo(rdma_addrinfo* res) {
  while (res != nullptr) {
    rdma_addrinfo* const one = std::exchange(res, res->ai_next);
    for (void* part : std::initializer_list<void*>{
             one->ai_src_addr, one->ai_dst_addr, one->ai_src_canonname,
             one->ai_dst_canonname, one->ai_route, one->ai_connect, one})
      std::free(part);
  }
}

int rdma_create_ep(rdma_cm_id** id, rdma_addrinfo* res, ibv_pd* pd,
                   ibv_qp_init_attr* qp_init_attr) {
  rdma_cm_id* made = nullptr;
  if (api::MinusOneOnFailure(__func__, {{"id", id}, {"res", res}},
                             absl::OkStatus) != 0 ||
      rdma_create_id(nullptr, &made, nullptr,
                     rdma_port_space(res->ai_port_space)) != 0)
    return -1;
  if (Prepare(made, *res, pd, qp_init_attr) == 0) {
    *id = made;
    return 0;
  }
  const int error = errno;
  rdma_destroy_ep(made);
  errno = error;
  return -1;
}

void rdma_destroy_ep(rdma_cm_id* id) {
  if (id == nullptr) return;
  if (id->qp != nullptr) rdma_destroy_qp(id);
  if (id->srq != nullptr) rdma_destroy_srq(id);
  rdma_destroy_id(id);
}

int rdma_get_request(rdma_cm_id* listen, rdma_cm_id** id) {
  const Id* const own = Ours(listen);
  if (own == nullptr && listen != nullptr)
    return MRC_REAL_CM(rdma_get_request)(listen, id);
  const auto check = [&] {
    return own->synchronous
               ? absl::OkStatus()
               : Error(EINVAL, "the id has a channel; use rdma_get_cm_event");
  };
  rdma_cm_event* event = nullptr;
  if (api::MinusOneOnFailure(__func__, {{"listen", own}, {"id", id}}, check) !=
          0 ||
      rdma_get_cm_event(listen->channel, &event) != 0)
    return -1;
  if (event->event != RDMA_CM_EVENT_CONNECT_REQUEST) {
    rdma_ack_cm_event(event);
    errno = EINVAL;
    return -1;
  }
  event->id->event = event;
  if (auto qp = own->qp_for_requests;
      qp && rdma_create_qp(event->id, qp->first, &qp->second) != 0) {
    const int error = errno;
    rdma_destroy_id(event->id);
    errno = error;
    return -1;
  }
  *id = event->id;
  return 0;
}

}  // extern "C"

}  // namespace mrc::cm
