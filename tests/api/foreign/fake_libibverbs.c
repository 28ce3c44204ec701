/* Stands in for libibverbs on a machine with one RDMA NIC. The first letter of
 * the device's dev_name counts the lists that have been freed. */

#include <infiniband/verbs.h>

static struct ibv_device device = {.name = "nic0"};
static struct ibv_device* list[] = {&device, NULL};
static struct ibv_context context = {.device = &device};
static struct ibv_pd pd = {.context = &context};
static struct ibv_cq cq = {.context = &context};
static struct ibv_qp qp = {.context = &context};

struct ibv_device** ibv_get_device_list(int* count) {
  *count = 1;
  return list;
}

void ibv_free_device_list(struct ibv_device** given) {
  if (given == list) ++device.dev_name[0];
}

struct ibv_context* ibv_open_device(struct ibv_device* given) {
  return given == &device ? &context : NULL;
}

struct ibv_pd* ibv_alloc_pd(struct ibv_context* given) {
  return given == &context ? &pd : NULL;
}

/* It is too old for ibv_reg_mr_ex and ibv_alloc_buf. */
struct ibv_mr* ibv_reg_mr_iova2(struct ibv_pd* given, void* addr, size_t length,
                                uint64_t iova, unsigned access) {
  static struct ibv_mr mr;
  mr = (struct ibv_mr){.pd = given,
                       .addr = addr,
                       .length = length,
                       .lkey = iova,
                       .rkey = access};
  return given == &pd ? &mr : NULL;
}

struct ibv_cq* ibv_create_cq(struct ibv_context* given, int cqe,
                             void* cq_context, struct ibv_comp_channel* channel,
                             int comp_vector) {
  cq.cqe = cqe + comp_vector;
  cq.cq_context = cq_context;
  cq.channel = channel;
  return given == &context ? &cq : NULL;
}

struct ibv_qp* ibv_create_qp(struct ibv_pd* given,
                             struct ibv_qp_init_attr* attr) {
  qp.qp_type = attr->qp_type;
  return given == &pd ? &qp : NULL;
}

int ibv_modify_qp(struct ibv_qp* given, struct ibv_qp_attr* attr, int mask) {
  given->state = attr->qp_state;
  return mask;
}
