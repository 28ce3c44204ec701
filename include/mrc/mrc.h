/* The OCP MRC application API. Names and layout are OCP's, so a program built
 * against any vendor's header runs on this library, and the reverse.
 *
 * Devices, protection domains, memory regions and GIDs come from libibverbs.
 * Each call here behaves like the ibv_ call of the same name, except as noted.
 * The calls differ in how they report failure, so each says how it does. */

#ifndef MRC_H_
#define MRC_H_

#include <infiniband/verbs.h>
#include <stdint.h>

#include "mrc_api_ver.h"

#ifdef __cplusplus
extern "C" {
#endif

#define MRC_MAX_VENDOR_CFG_SIZE 128

struct mrc_context;
struct mrc_comp_channel;
struct mrc_cq;
struct mrc_qp_hint;
struct mrc_qp;

/* Devices and contexts */

enum mrc_protocol_version {
  MRC_PROTOCOL_VERSION_0 = 0, /* The device's choice. */
  MRC_PROTOCOL_VERSION_1 = 1
};

enum mrc_device_cap {
  MRC_DEVICE_CAP_TRIM_NACK = 1 << 0,   /* Answers trimmed packets. */
  MRC_DEVICE_CAP_DYNAMIC_MPR = 1 << 1, /* Can change a peer's MPR on the fly. */
  MRC_DEVICE_CAP_SVC_TIME = 1 << 2     /* Reports how long a reply waited. */
};

struct mrc_device_attr {
  uint32_t mrc_protocol_version; /* enum mrc_protocol_version */
  /* The most Writes with Immediate that a QP can have in flight. */
  struct {
    uint16_t max_wimm;      /* As a requester. */
    uint16_t max_wimm_dest; /* As a responder. */
  } wimm_attr;
  /* The maximum PSN range (MPR), in units of 128 packets. */
  struct {
    uint8_t max_mpr;
    uint8_t mpr_resolution; /* An MPR is a multiple of this. */
  } mpr_attr;
  struct {
    uint32_t max_qp_hint; /* The most hints of one context. */
  } qp_attr;
  uint32_t cap; /* enum mrc_device_cap */
};

/* Its name in earlier headers. */
#ifdef __cplusplus
struct mrc_attr : mrc_device_attr {};
#else
#define mrc_attr mrc_device_attr
#endif

/* The versions that the program was written for. Zero means the newest. */
struct mrc_context_attr {
  uint32_t mrc_api_version_used;
  uint32_t mrc_vendor_api_version_used;
};

/* The library's versions, as MRC_API_VER packs them. */
void mrc_query_version(uint32_t* current, uint32_t* oldest,
                       uint32_t* vendor_current, uint32_t* vendor_oldest);

/* For a device without MRC, succeeds with *supported set to 0. Returns 0, or -1
 * with errno set. */
int mrc_query_device(struct ibv_context* verbs, struct mrc_device_attr* attr,
                     int* supported);

#if MRC_API_VER_USED >= MRC_API_VER(1, 0, 1)
/* The same, for the versions that `context` was created with. */
int mrc_query_device_ex(struct ibv_context* verbs, struct mrc_context* context,
                        struct mrc_device_attr* attr, int* supported);
#endif

/* `attr` may be NULL. Returns NULL with errno set on failure. */
struct mrc_context* mrc_create_context(struct ibv_context* verbs,
                                       struct mrc_context_attr* attr);

/* Returns 0, or -1 with errno set: EBUSY while it has any object. */
int mrc_destroy_context(struct mrc_context* context);

/* Completion channels and queues */

/* Returns 0 or an errno value. */
int mrc_create_comp_channel(struct mrc_context* context,
                            struct mrc_comp_channel** channel);

/* The descriptor is readable while an event waits, and may be made
 * non-blocking. The channel owns it. Returns 0, or -1 with errno set. */
int mrc_get_comp_channel_fd(struct mrc_comp_channel* channel, int* fd);

/* Returns 0 or an errno value: EBUSY while a CQ uses it. */
int mrc_destroy_comp_channel(struct mrc_comp_channel* channel);

/* `channel` may be NULL. Returns NULL with errno set on failure. */
struct mrc_cq* mrc_create_cq(struct mrc_context* context, int cqe,
                             void* cq_context, struct mrc_comp_channel* channel,
                             int comp_vector);

/* Returns how many completions it wrote, or -1 with errno set. */
int mrc_poll_cq(struct mrc_cq* cq, int num_entries, struct ibv_wc* wc);

/* Asks for one event on the CQ's channel. Returns 0 or an errno value. */
int mrc_req_notify_cq(struct mrc_cq* cq, int solicited_only);

/* Blocks unless the channel's descriptor is non-blocking. Returns 0, or -1 with
 * errno set. */
int mrc_get_cq_event(struct mrc_comp_channel* channel, struct mrc_cq** cq,
                     void** cq_context);

void mrc_ack_cq_events(struct mrc_cq* cq, unsigned int nevents);

/* Waits until every event fetched for the CQ has been acknowledged. Returns 0
 * or an errno value: EBUSY while a QP uses it. */
int mrc_destroy_cq(struct mrc_cq* cq);

/* Hints: advice about the traffic that a group of QPs will carry */

enum mrc_qp_hint_attr_mask {
  MRC_QP_HINT_NUM_QPS_PER_PEER = 1 << 0,
  MRC_QP_HINT_NUM_SEND_PEERS = 1 << 1,
  MRC_QP_HINT_NUM_REMOTE_RECV_PEERS = 1 << 2,
  MRC_QP_HINT_VENDOR_CFG = 1U << 31
};

struct mrc_qp_hint_attr {
  int num_qps_per_peer;
  int num_send_peers;        /* Peers that are sent to at once. */
  int num_remote_recv_peers; /* The incast that the target will see. */
  uint8_t vendor_cfg[MRC_MAX_VENDOR_CFG_SIZE];
};

struct mrc_qp_hint_init_attr {
  struct mrc_qp_hint_attr attr;
};

/* Returns NULL with errno set on failure. */
struct mrc_qp_hint* mrc_create_qp_hint(struct mrc_context* context,
                                       struct mrc_qp_hint_init_attr* init_attr);

/* These three return 0, or -1 with errno set. Destroying a hint that a QP uses
 * is EBUSY. */
int mrc_query_qp_hint(struct mrc_qp_hint* hint, struct mrc_qp_hint_attr* attr,
                      int attr_mask);
int mrc_modify_qp_hint(struct mrc_qp_hint* hint, struct mrc_qp_hint_attr* attr,
                       int attr_mask);
int mrc_destroy_qp_hint(struct mrc_qp_hint* hint);

/* Queue pairs */

struct mrc_qp_init_attr {
  void* qp_context;
  struct mrc_cq* send_cq;
  struct mrc_cq* recv_cq;
  struct ibv_qp_cap cap; /* Set to what was granted. */
  int sq_sig_all;
  struct ibv_pd* pd;
  uint64_t send_ops_flags; /* enum ibv_qp_create_send_ops_flags */
  enum mrc_protocol_version protocol_version;
};

/* Each attribute belongs to the move to the state named beside it. */
enum mrc_qp_attr_mask {
  MRC_QP_MAX_WIMM = 1 << 0,      /* RTS */
  MRC_QP_MAX_WIMM_DEST = 1 << 1, /* RTR */
  MRC_QP_MPR = 1 << 2,           /* RTS */
  MRC_QP_MPR_DEST = 1 << 3,      /* RTR */
  MRC_QP_TIMEOUT = 1 << 4,       /* RTS */
  MRC_QP_EV_PROFILE_ID = 1 << 5, /* INIT */
  MRC_QP_CC_PROFILE_ID = 1 << 6, /* INIT */
  MRC_QP_HINT = 1 << 7,          /* INIT */
  MRC_QP_RETRY_CNT = 1 << 8,     /* RTS */
  MRC_QP_CAP = 1 << 9,           /* RTR */
  MRC_QP_VENDOR_CFG = 1U << 31
};

enum mrc_qp_cap {
  /* The peer does not answer trimmed packets. */
  MRC_QP_CAP_TRIM_NACK_DEST_UNSUPPORTED = 1 << 0,
  /* Has effect only if both ends ask for it. */
  MRC_QP_CAP_DYNAMIC_MPR = 1 << 1,
  /* The peer does not report its service time. */
  MRC_QP_CAP_SVC_TIME_DEST_UNSUPPORTED = 1 << 2
};

/* A `_dest` value is this QP's own limit as a responder. The other of the pair
 * is its limit as a requester, and must not exceed the peer's `_dest`. */
struct mrc_qp_attr {
  struct {
    uint8_t mpr; /* In units of 128 packets. */
    uint8_t mpr_dest;
  } mpr;
  struct {
    uint16_t max_wimm; /* Writes with Immediate in flight. */
    uint16_t max_wimm_dest;
  } wimm;
  uint8_t timeout; /* 1.024 us times 2 to this power, which is at most 24. */
  struct {
    uint64_t ev_profile_id; /* Learnt from the controller, out of band. */
    uint64_t cc_profile_id;
  } profile;
  struct {
    uint8_t linear_cnt; /* Retries one timeout apart: at most 7. */
    uint8_t exp_cnt;    /* Then ones that double it: 25 means for ever. */
  } retry;
  struct mrc_qp_hint* qp_hint;
  uint32_t cap; /* enum mrc_qp_cap */
  uint8_t vendor_cfg[MRC_MAX_VENDOR_CFG_SIZE];
};

/* Returns NULL with errno set on failure. */
struct mrc_qp* mrc_create_qp(struct mrc_context* context,
                             struct mrc_qp_init_attr* init_attr);

/* Reads only the fields that the masks name. Returns 0 or an errno value. */
int mrc_modify_qp(struct mrc_qp* qp, struct ibv_qp_attr* verbs_attr,
                  int verbs_mask, struct mrc_qp_attr* mrc_attr, int mrc_mask);

/* Returns 0 or an errno value. */
int mrc_query_qp(struct mrc_qp* qp, struct ibv_qp_attr* verbs_attr,
                 int verbs_mask, struct mrc_qp_attr* mrc_attr, int mrc_mask,
                 struct mrc_qp_init_attr* init_attr);

/* Returns 0, or -1 with errno set. */
int mrc_get_qpn(struct mrc_qp* qp, uint32_t* qpn);

/* Waits until every event fetched for the QP has been acknowledged. Returns 0
 * or an errno value. */
int mrc_destroy_qp(struct mrc_qp* qp);

/* The opcodes are IBV_WR_RDMA_WRITE and IBV_WR_RDMA_WRITE_WITH_IMM. Returns 0
 * or an errno value, with *bad_wr at the first request that was not taken. */
int mrc_post_send(struct mrc_qp* qp, struct ibv_send_wr* wr,
                  struct ibv_send_wr** bad_wr);

/* A receive serves only to report an immediate, and needs no buffer. Returns 0,
 * or -1 with errno and *bad_wr set. */
int mrc_post_recv(struct mrc_qp* qp, struct ibv_recv_wr* wr,
                  struct ibv_recv_wr** bad_wr);

/* Asynchronous events */

struct mrc_async_event {
  union {
    struct mrc_cq* cq;
    struct mrc_qp* qp;
    int port_num;
  } element;
  enum ibv_event_type event_type;
};

/* The verbs context's async_fd is readable while an event waits. Blocks unless
 * that descriptor is non-blocking. Returns 0, or -1 with errno set. */
int mrc_get_async_event(struct mrc_context* context,
                        struct mrc_async_event* event);

void mrc_ack_async_event(struct mrc_async_event* event);

#ifdef __cplusplus
}
#endif

#endif /* MRC_H_ */
