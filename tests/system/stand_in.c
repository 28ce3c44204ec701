/* Stands in for another vendor's MRC library: it has the standard functions
 * that mrc_perf calls, and none of our extensions. Ours does the work.
 *
 * It also says what was posted, and spoils one message as DAMAGE asks. That is
 * before the ICRC covers it, so only --verify can notice. */

#include <dlfcn.h>
#include <mrc/mrc.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kVictim = 20 };

static struct {
  _Atomic int messages, posts, signalled, inlined, immediates, traffic_class;
} seen;

static void* Real(const char* name) {
  static void* library;
  if (library == NULL) library = dlopen(MRC_LIBRARY, RTLD_NOW | RTLD_LOCAL);
  return dlsym(library, name);
}

#define REAL(name) ((__typeof__(&(name)))Real(#name))
#define FORWARD(result, name, parameters, arguments) \
  result name parameters { return REAL(name) arguments; }

/* clang-format off */
FORWARD(int, mrc_query_device,
        (struct ibv_context* a, struct mrc_device_attr* b, int* c), (a, b, c))
FORWARD(struct mrc_context*, mrc_create_context,
        (struct ibv_context* a, struct mrc_context_attr* b), (a, b))
FORWARD(int, mrc_destroy_context, (struct mrc_context* a), (a))
FORWARD(struct mrc_cq*, mrc_create_cq,
        (struct mrc_context* a, int b, void* c, struct mrc_comp_channel* d, int e),
        (a, b, c, d, e))
FORWARD(int, mrc_poll_cq, (struct mrc_cq* a, int b, struct ibv_wc* c), (a, b, c))
FORWARD(int, mrc_destroy_cq, (struct mrc_cq* a), (a))
FORWARD(struct mrc_qp_hint*, mrc_create_qp_hint,
        (struct mrc_context* a, struct mrc_qp_hint_init_attr* b), (a, b))
FORWARD(int, mrc_destroy_qp_hint, (struct mrc_qp_hint* a), (a))
FORWARD(struct mrc_qp*, mrc_create_qp,
        (struct mrc_context* a, struct mrc_qp_init_attr* b), (a, b))
FORWARD(int, mrc_get_qpn, (struct mrc_qp* a, uint32_t* b), (a, b))
FORWARD(int, mrc_destroy_qp, (struct mrc_qp* a), (a))
FORWARD(int, mrc_post_recv,
        (struct mrc_qp* a, struct ibv_recv_wr* b, struct ibv_recv_wr** c), (a, b, c))
/* clang-format on */

int mrc_modify_qp(struct mrc_qp* qp, struct ibv_qp_attr* verbs, int verbs_mask,
                  struct mrc_qp_attr* mrc, int mrc_mask) {
  if (verbs_mask & IBV_QP_AV)
    seen.traffic_class = verbs->ah_attr.grh.traffic_class;
  return REAL(mrc_modify_qp)(qp, verbs, verbs_mask, mrc, mrc_mask);
}

static void Damage(const char* kind, struct ibv_send_wr* request) {
  const uint32_t size = request->sg_list->length;
  uint8_t* bytes = (uint8_t*)(uintptr_t)request->sg_list->addr;
  if (strcmp(kind, "flip") == 0) bytes[size - 1] ^= 1;
  if (strcmp(kind, "shift") == 0) memmove(bytes + 1, bytes, size - 1);
  if (strcmp(kind, "misplace") == 0) request->wr.rdma.remote_addr += 8;
  if (strcmp(kind, "repeat") == 0) request->imm_data = 0;
}

int mrc_post_send(struct mrc_qp* qp, struct ibv_send_wr* first,
                  struct ibv_send_wr** refused) {
  const char* damage = getenv("DAMAGE");
  /* Credits are empty. */
  seen.posts += first->num_sge > 0;
  for (struct ibv_send_wr* at = first; at && at->num_sge > 0; at = at->next) {
    if (seen.messages++ == kVictim && damage != NULL) Damage(damage, at);
    seen.signalled += (at->send_flags & IBV_SEND_SIGNALED) != 0;
    seen.inlined += (at->send_flags & IBV_SEND_INLINE) != 0;
    seen.immediates += at->opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
  }
  return REAL(mrc_post_send)(qp, first, refused);
}

__attribute__((destructor)) static void Tell(void) {
  if (seen.messages == 0) return;
  fprintf(
      stderr,
      "messages=%d posts=%d signalled=%d inline=%d immediates=%d tclass=%d\n",
      seen.messages, seen.posts, seen.signalled, seen.inlined, seen.immediates,
      seen.traffic_class);
}
