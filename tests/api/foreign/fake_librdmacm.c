/* Stands in for librdmacm on the machine of fake_libibverbs.c, whose NIC has
 * the address 127.0.0.7. A listener gets one request at once. */

#include <arpa/inet.h>
#include <rdma/rdma_cma.h>
#include <stdlib.h>
#include <sys/eventfd.h>

static struct ibv_device device = {.name = "nic0"};
static struct ibv_context context = {.device = &device};
static struct rdma_event_channel channel;
static struct rdma_cm_event event;
static char data[] = "from the NIC";

static int raise_event(struct rdma_cm_event news) {
  event = news;
  return eventfd_write(channel.fd, 1);
}

struct rdma_event_channel* rdma_create_event_channel(void) {
  channel.fd = eventfd(0, 0);
  return &channel;
}

int rdma_create_id(struct rdma_event_channel* given, struct rdma_cm_id** id,
                   void* own, enum rdma_port_space ps) {
  *id = calloc(1, sizeof **id);
  **id = (struct rdma_cm_id){.channel = given, .context = own, .ps = ps};
  return given == &channel ? 0 : -1;
}

int rdma_destroy_id(struct rdma_cm_id* id) {
  free(id);
  return 0;
}

int rdma_bind_addr(struct rdma_cm_id* id, struct sockaddr* addr) {
  id->route.addr.src_addr = *addr;
  if (id->route.addr.src_sin.sin_addr.s_addr == inet_addr("127.0.0.7"))
    id->verbs = &context;
  return 0;
}

int rdma_listen(struct rdma_cm_id* id, int backlog) {
  (void)backlog;
  struct rdma_cm_id* child = malloc(sizeof *child);
  *child = *id;
  child->verbs = &context;
  return raise_event((struct rdma_cm_event){child, id,
                                            RDMA_CM_EVENT_CONNECT_REQUEST,
                                            .param.conn = {data, sizeof data}});
}

int rdma_accept(struct rdma_cm_id* id, struct rdma_conn_param* conn_param) {
  return raise_event((struct rdma_cm_event){id, NULL, RDMA_CM_EVENT_ESTABLISHED,
                                            .status = (int)conn_param->qp_num});
}

int rdma_get_cm_event(struct rdma_event_channel* given,
                      struct rdma_cm_event** out) {
  eventfd_t count = 0;
  *out = &event;
  return eventfd_read(given->fd, &count);
}

int rdma_ack_cm_event(struct rdma_cm_event* given) {
  if (given->event == RDMA_CM_EVENT_CONNECT_REQUEST) data[0] = 'X';
  return 0;
}
