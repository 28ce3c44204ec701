// An id of rdma_cm on a channel of its own.

#ifndef MRC_TESTS_VERBS_CM_END_H_
#define MRC_TESTS_VERBS_CM_END_H_

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>

#include <cstring>
#include <string>

#include "api/rig.h"

namespace mrc::test {

inline sockaddr_in Ipv4(const char* address, __be16 port = 0) {
  return {AF_INET, port, {inet_addr(address)}, {}};
}

struct CmEnd {
  struct News {
    rdma_cm_event_type type;
    int status;
    std::string data;
    rdma_cm_id* id;
  };

  CmEnd() { Require(rdma_create_id(channel, &id, this, RDMA_PS_TCP) == 0); }
  // Takes the next request.
  explicit CmEnd(const CmEnd& listener, std::string& data) {
    const News news = listener.Next();
    Require(news.type == RDMA_CM_EVENT_CONNECT_REQUEST);
    id = news.id;
    data = news.data;
    Require(rdma_migrate_id(id, channel) == 0);
  }
  CmEnd(const CmEnd&) = delete;
  ~CmEnd() {
    rdma_destroy_ep(id);
    rdma_destroy_event_channel(channel);
  }

  News Next() const {
    rdma_cm_event* event = nullptr;
    Require(IsReadable(channel->fd, 60000) &&
            rdma_get_cm_event(channel, &event) == 0);
    const auto* data = static_cast<const char*>(event->param.conn.private_data);
    News news{event->event, event->status, data != nullptr ? data : "",
              event->id};
    Require(rdma_ack_cm_event(event) == 0);
    return news;
  }
  __be16 Listen(const char* address) const {
    sockaddr_in own = Ipv4(address);
    Require(rdma_bind_addr(id, reinterpret_cast<sockaddr*>(&own)) == 0 &&
            rdma_listen(id, 0) == 0);
    return rdma_get_src_port(id);
  }
  void MakeQp() const {
    ibv_qp_init_attr attr{};
    attr.cap = {4, 4, 1, 1, 64};
    attr.qp_type = IBV_QPT_RC;
    Require(rdma_create_qp(id, nullptr, &attr) == 0);
  }
  static rdma_conn_param Saying(const char* text) {
    return {text, static_cast<uint8_t>(std::strlen(text)), 1, 1, 0, 7, 7, 0, 0};
  }
  void Dial(__be16 port, const char* text = "") const {
    sockaddr_in peer = Ipv4("127.0.0.1", port);
    Require(rdma_resolve_addr(id, nullptr, reinterpret_cast<sockaddr*>(&peer),
                              1) == 0 &&
            Next().type == RDMA_CM_EVENT_ADDR_RESOLVED);
    Require(rdma_resolve_route(id, 1) == 0 &&
            Next().type == RDMA_CM_EVENT_ROUTE_RESOLVED);
    MakeQp();
    rdma_conn_param param = Saying(text);
    Require(rdma_connect(id, &param) == 0);
  }
  void Accept(const char* text = "") const {
    MakeQp();
    rdma_conn_param param = Saying(text);
    Require(rdma_accept(id, &param) == 0);
  }

  rdma_event_channel* const channel = rdma_create_event_channel();
  rdma_cm_id* id = nullptr;
};

}  // namespace mrc::test

#endif  // MRC_TESTS_VERBS_CM_END_H_
