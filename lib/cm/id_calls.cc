// The calls that take an id.

#include <rdma/rdma_cma.h>
#include <rdma/rdma_verbs.h>

#include "cm/addresses.h"
#include "cm/call.h"
#include "cm/connection.h"
#include "cm/manager.h"
#include "cm/proxy.h"
#include "cm/queues.h"

namespace mrc::cm {
namespace {

absl::Status SetOption(Id& id, int level, int name, const void* value,
                       size_t size) {
  if (level != RDMA_OPTION_ID || name < RDMA_OPTION_ID_TOS ||
      name > RDMA_OPTION_ID_ACK_TIMEOUT)
    return Error(ENOSYS,
                 "the options are TOS, REUSEADDR, AFONLY and ACK_TIMEOUT");
  const bool is_byte =
      name == RDMA_OPTION_ID_TOS || name == RDMA_OPTION_ID_ACK_TIMEOUT;
  const size_t wanted = is_byte ? 1 : sizeof(int);
  if (value == nullptr || size != wanted)
    return Error(EINVAL, "the option's value must be of size ", wanted);
  const auto* bytes = static_cast<const uint8_t*>(value);
  id.options.push_back({level, name, {bytes, bytes + size}});
  if (name == RDMA_OPTION_ID_TOS)
    id.own.traffic_class = id.path.traffic_class = *bytes;
  if (name == RDMA_OPTION_ID_ACK_TIMEOUT) id.ack_timeout = *bytes;
  if (name == RDMA_OPTION_ID_AFONLY)
    id.sharing.with_ipv4 = *static_cast<const int*>(value) == 0;
  if (name == RDMA_OPTION_ID_REUSEADDR)
    id.sharing.port = *static_cast<const int*>(value) != 0;
  return absl::OkStatus();
}

absl::Status Unsupported(Id& /*id*/) {
  return Error(EOPNOTSUPP, "not supported on an MRC device");
}

absl::Status Nothing(Id& /*id*/) { return absl::OkStatus(); }

// These wait for the program to acknowledge events, and so must not hold the
// lock that another of its threads needs.
void DestroyQueue(rdma_cm_id* id, void (*real)(rdma_cm_id*), void (*own)(Id&)) {
  Id* const ours = Ours(id);
  if (ours == nullptr) return id != nullptr ? real(id) : void();
  if (ours->inherited()) return;
  if (!ours->is_proxy()) return own(*ours);
  real(ours->real);
  const std::lock_guard lock(Manager::Get().mutex);
  Mirror(*ours);
}

}  // namespace

extern "C" {

int rdma_bind_addr(rdma_cm_id* id, sockaddr* addr) {
  return Call(MRC_CM_CALL(rdma_bind_addr, kNo, addr),
              [&](Id& own) { return BindAddress(own, addr); });
}

int rdma_resolve_addr(rdma_cm_id* id, sockaddr* src_addr, sockaddr* dst_addr,
                      int timeout_ms) {
  return Call(
      MRC_CM_CALL(rdma_resolve_addr, kYes, src_addr, dst_addr, timeout_ms),
      [&](Id& own) { return ResolveAddress(own, src_addr, dst_addr); });
}

int rdma_resolve_route(rdma_cm_id* id, int timeout_ms) {
  return Call(MRC_CM_CALL(rdma_resolve_route, kYes, timeout_ms), ResolveRoute);
}

int rdma_listen(rdma_cm_id* id, int backlog) {
  return Call(MRC_CM_CALL(rdma_listen, kNo, backlog), Listen);
}

int rdma_connect(rdma_cm_id* id, rdma_conn_param* conn_param) {
  return Call(MRC_CM_CALL(rdma_connect, kYes, conn_param),
              [&](Id& own) { return Connection(own).Connect(conn_param); });
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) {
  const auto accept = [&](Id& own) {
    return Connection(own).Accept(conn_param);
  };
  // No event follows for UD.
  const Id* own = Ours(id);
  return own != nullptr && own->datagrams()
             ? Call(MRC_CM_CALL(rdma_accept, kNo, conn_param), accept)
             : Call(MRC_CM_CALL(rdma_accept, kYes, conn_param), accept);
}

int rdma_reject(rdma_cm_id* id, const void* private_data,
                uint8_t private_data_len) {
  return Call(MRC_CM_CALL(rdma_reject, kNo, private_data, private_data_len),
              [&](Id& own) {
                return Connection(own).Reject(private_data, private_data_len);
              });
}

int rdma_reject_ece(rdma_cm_id* id, const void* private_data,
                    uint8_t private_data_len) {
  return Call(MRC_CM_CALL(rdma_reject_ece, kNo, private_data, private_data_len),
              [&](Id& own) {
                return Connection(own).Reject(private_data, private_data_len);
              });
}

int rdma_establish(rdma_cm_id* id) {
  return Call(MRC_CM_CALL(rdma_establish, kNo),
              [](Id& own) { return Connection(own).Establish(); });
}

// TCP loses no message that this could stand in for.
int rdma_notify(rdma_cm_id* id, ibv_event_type event) {
  return Call(MRC_CM_CALL(rdma_notify, kNo, event), Nothing);
}

int rdma_disconnect(rdma_cm_id* id) {
  return Call(MRC_CM_CALL(rdma_disconnect, kYes),
              [](Id& own) { return Connection(own).Disconnect(); });
}

int rdma_set_option(rdma_cm_id* id, int level, int optname, void* optval,
                    size_t optlen) {
  return Call(
      MRC_CM_CALL(rdma_set_option, kNo, level, optname, optval, optlen),
      [&](Id& own) { return SetOption(own, level, optname, optval, optlen); });
}

int rdma_init_qp_attr(rdma_cm_id* id, ibv_qp_attr* qp_attr, int* qp_attr_mask) {
  return Call(
      MRC_CM_CALL(rdma_init_qp_attr, kNo, qp_attr, qp_attr_mask), [&](Id& own) {
        absl::Status status = Needs("qp_attr", qp_attr);
        status.Update(Needs("qp_attr_mask", qp_attr_mask));
        return status.ok() ? InitQpAttributes(own, *qp_attr, *qp_attr_mask)
                           : status;
      });
}

int rdma_create_qp_ex(rdma_cm_id* id, ibv_qp_init_attr_ex* qp_init_attr) {
  return Call(MRC_CM_CALL(rdma_create_qp_ex, kNo, qp_init_attr), [&](Id& own) {
    return qp_init_attr != nullptr ? CreateQp(own, *qp_init_attr)
                                   : Needs("qp_init_attr", nullptr);
  });
}

// Here and for an SRQ, the plain struct is the start of the extended one.
int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  return Call(MRC_CM_CALL(rdma_create_qp, kNo, pd, qp_init_attr), [&](Id& own) {
    if (qp_init_attr == nullptr) return Needs("qp_init_attr", nullptr);
    ibv_qp_init_attr_ex attr{};
    std::memcpy(&attr, qp_init_attr, sizeof *qp_init_attr);
    attr.comp_mask = IBV_QP_INIT_ATTR_PD;
    attr.pd = pd;
    absl::Status status = CreateQp(own, attr);
    if (status.ok()) std::memcpy(qp_init_attr, &attr, sizeof *qp_init_attr);
    return status;
  });
}

void rdma_destroy_qp(rdma_cm_id* id) {
  DestroyQueue(
      id,
      [](rdma_cm_id* real) {
        MRC_REAL_CM(rdma_destroy_qp)
        (real);
      },
      DestroyQp);
}

int rdma_create_srq_ex(rdma_cm_id* id, ibv_srq_init_attr_ex* attr) {
  return Call(MRC_CM_CALL(rdma_create_srq_ex, kNo, attr), [&](Id& own) {
    return attr != nullptr ? CreateSrq(own, *attr) : Needs("attr", nullptr);
  });
}

int rdma_create_srq(rdma_cm_id* id, ibv_pd* pd, ibv_srq_init_attr* attr) {
  return Call(MRC_CM_CALL(rdma_create_srq, kNo, pd, attr), [&](Id& own) {
    if (attr == nullptr) return Needs("attr", nullptr);
    ibv_srq_init_attr_ex extended{};
    std::memcpy(&extended, attr, sizeof *attr);
    extended.comp_mask = IBV_SRQ_INIT_ATTR_PD;
    extended.pd = pd;
    absl::Status status = CreateSrq(own, extended);
    attr->attr = extended.attr;
    return status;
  });
}

void rdma_destroy_srq(rdma_cm_id* id) {
  DestroyQueue(
      id,
      [](rdma_cm_id* real) {
        MRC_REAL_CM(rdma_destroy_srq)
        (real);
      },
      DestroySrq);
}

// Every id keeps its addresses in the public part.
__be16 rdma_get_src_port(rdma_cm_id* id) {
  return htons(SocketAddress::From(&id->route.addr.src_addr).port());
}

__be16 rdma_get_dst_port(rdma_cm_id* id) {
  return htons(SocketAddress::From(&id->route.addr.dst_addr).port());
}

// An MRC device has no options for ECE to agree on.
int rdma_set_local_ece(rdma_cm_id* id, ibv_ece* ece) {
  return Call(MRC_CM_CALL(rdma_set_local_ece, kNo, ece), Nothing);
}

int rdma_get_remote_ece(rdma_cm_id* id, ibv_ece* ece) {
  return Call(MRC_CM_CALL(rdma_get_remote_ece, kNo, ece), [&](Id& /*own*/) {
    if (ece != nullptr) *ece = {};
    return Needs("ece", ece);
  });
}

int rdma_join_multicast(rdma_cm_id* id, sockaddr* addr, void* context) {
  return Call(MRC_CM_CALL(rdma_join_multicast, kYes, addr, context),
              Unsupported);
}

int rdma_join_multicast_ex(rdma_cm_id* id,
                           rdma_cm_join_mc_attr_ex* mc_join_attr,
                           void* context) {
  return Call(MRC_CM_CALL(rdma_join_multicast_ex, kYes, mc_join_attr, context),
              Unsupported);
}

int rdma_leave_multicast(rdma_cm_id* id, sockaddr* addr) {
  return Call(MRC_CM_CALL(rdma_leave_multicast, kNo, addr), Unsupported);
}

// Newer than the oldest rdma-core that we build with. Only a librdmacm that has
// them can have made an id for which they are passed on.
int rdma_resolve_addrinfo(rdma_cm_id* id, const char* node, const char* service,
                          const rdma_addrinfo* hints) {
  return Call(MRC_CM_CALL(rdma_resolve_addrinfo, kYes, node, service, hints),
              Unsupported);
}

int rdma_query_addrinfo(rdma_cm_id* id, rdma_addrinfo** info) {
  return Call(MRC_CM_CALL(rdma_query_addrinfo, kNo, info), Unsupported);
}

int rdma_write_cm_event(rdma_cm_id* id, rdma_cm_event_type event, int status,
                        uint64_t arg) {
  return Call(MRC_CM_CALL(rdma_write_cm_event, kNo, event, status, arg),
              Unsupported);
}

}  // extern "C"

}  // namespace mrc::cm
