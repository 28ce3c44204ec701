/* What QPs cost by their number, through the public API.
 *
 *   many_qps send|receive FILE BUSY IDLE SIZE SECONDS
 *
 * Run one of each, with the same arguments. They meet in FILE, which must not
 * exist. Each idle QP carries one Write first. The busy ones then all stream
 * from one buffer to one buffer, so that the payload's place in the cache does
 * not depend on their number. Last, both ends settle and sleep for SECONDS.
 *
 * The sender prints the rate; the heap that an idle QP takes, with its work
 * queues of one entry; and the larger share of a core that a sleeping end took.
 */

#include <fcntl.h>
#include <malloc.h>
#include <mrc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#define CHECK(condition)                                     \
  do {                                                       \
    if (!(condition)) {                                      \
      fprintf(stderr, "many_qps: failed: %s\n", #condition); \
      exit(1);                                               \
    }                                                        \
  } while (0)

enum { kMaxQps = 32768, kInFlight = 128, kLeastDepth = 2, kBatch = 64 };
enum { kSettlingMicroseconds = 300000 };
enum Stage { kCreated = 1, kConnected, kSent, kSlept };

struct Card {
  atomic_int stage;
  union ibv_gid gid;
  uint64_t address;
  uint32_t key;
  double sleeping_share;
  uint32_t qpns[kMaxQps];
};

static struct Card *own, *peer;
static struct mrc_cq* cq;
static struct mrc_qp* qps[kMaxQps];

static double Seconds(clockid_t clock) {
  struct timespec time;
  clock_gettime(clock, &time);
  return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static size_t Heap(void) { return mallinfo2().uordblks + mallinfo2().hblkhd; }

/* Waits for the other end, and polls meanwhile. */
static void Meet(enum Stage stage) {
  own->stage = stage;
  struct ibv_wc wc;
  while (peer->stage < (int)stage) CHECK(mrc_poll_cq(cq, 1, &wc) == 0);
}

static void Connect(int qp) {
  struct ibv_qp_attr attr = {
      .qp_state = IBV_QPS_INIT,
      .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
      .path_mtu = IBV_MTU_4096,
      .dest_qp_num = peer->qpns[qp],
      .ah_attr = {.is_global = 1, .grh.dgid = peer->gid},
  };
  struct mrc_qp_attr mrc = {0};
  CHECK(mrc_modify_qp(qps[qp], &attr, IBV_QP_STATE | IBV_QP_ACCESS_FLAGS, &mrc,
                      0) == 0);
  attr.qp_state = IBV_QPS_RTR;
  CHECK(mrc_modify_qp(qps[qp], &attr,
                      IBV_QP_STATE | IBV_QP_AV | IBV_QP_DEST_QPN |
                          IBV_QP_PATH_MTU | IBV_QP_RQ_PSN,
                      &mrc, 0) == 0);
  attr.qp_state = IBV_QPS_RTS;
  CHECK(mrc_modify_qp(qps[qp], &attr, IBV_QP_STATE | IBV_QP_SQ_PSN, &mrc, 0) ==
        0);
}

static void Post(uint64_t qp, uint32_t size) {
  struct ibv_sge source = {own->address, size, own->key};
  struct ibv_send_wr write = {
      .wr_id = qp,
      .sg_list = &source,
      .num_sge = 1,
      .opcode = IBV_WR_RDMA_WRITE,
      .send_flags = IBV_SEND_SIGNALED,
      .wr.rdma = {.remote_addr = peer->address, .rkey = peer->key},
  };
  struct ibv_send_wr* refused = NULL;
  CHECK(mrc_post_send(qps[qp], &write, &refused) == 0);
}

/* Keeps `depth` Writes posted on each of these QPs for `seconds`, waits for the
 * last, and returns Gb/s. */
static double Stream(int first, int count, int depth, uint32_t size,
                     double seconds) {
  const double start = Seconds(CLOCK_MONOTONIC);
  long posted = 0;
  for (; posted < (long)count * depth; ++posted) {
    Post(first + posted % count, size);
  }
  for (long completed = 0; completed < posted;) {
    struct ibv_wc wc[kBatch];
    const int polled = mrc_poll_cq(cq, kBatch, wc);
    CHECK(polled >= 0);
    const bool again = polled > 0 && Seconds(CLOCK_MONOTONIC) < start + seconds;
    for (int i = 0; i < polled; ++i, ++completed, posted += again) {
      CHECK(wc[i].status == IBV_WC_SUCCESS);
      if (again) Post(wc[i].wr_id, size);
    }
  }
  return 8e-9 * (double)posted * size / (Seconds(CLOCK_MONOTONIC) - start);
}

static double SleepingShare(double seconds) {
  usleep(kSettlingMicroseconds);
  const double before = Seconds(CLOCK_PROCESS_CPUTIME_ID);
  usleep((useconds_t)(seconds * 1e6));
  return (Seconds(CLOCK_PROCESS_CPUTIME_ID) - before) / seconds;
}

static struct ibv_pd* Open(void) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  CHECK(devices != NULL && devices[0] != NULL);
  struct ibv_context* verbs = ibv_open_device(devices[0]);
  ibv_free_device_list(devices);
  CHECK(verbs != NULL && ibv_query_gid(verbs, 1, 0, &own->gid) == 0);
  return ibv_alloc_pd(verbs);
}

int main(int argc, char** argv) {
  CHECK(argc == 7);
  const bool sends = strcmp(argv[1], "send") == 0;
  const int busy = (int)strtol(argv[3], NULL, 10);
  const int idle = (int)strtol(argv[4], NULL, 10);
  const uint32_t size = strtoul(argv[5], NULL, 10);
  const double seconds = strtod(argv[6], NULL);
  CHECK(busy > 0 && idle >= 0 && busy + idle <= kMaxQps && size > 0);
  const int depth = kInFlight / busy + kLeastDepth;

  const int file = open(argv[2], O_RDWR | O_CREAT, 0600);
  CHECK(file >= 0 && ftruncate(file, 2 * sizeof *own) == 0);
  struct Card* cards =
      mmap(NULL, 2 * sizeof *own, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  CHECK(cards != MAP_FAILED);
  own = &cards[sends];
  peer = &cards[!sends];

  struct ibv_pd* pd = Open();
  uint8_t* buffer = aligned_alloc(4096, (size + 4095) & -4096);
  CHECK(pd != NULL && buffer != NULL);
  memset(buffer, sends, size);
  struct ibv_mr* mr = ibv_reg_mr(
      pd, buffer, size, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);
  struct mrc_context* context = mrc_create_context(pd->context, NULL);
  CHECK(mr != NULL && context != NULL);
  own->address = (uintptr_t)buffer;
  own->key = mr->rkey;
  cq = mrc_create_cq(context, busy * depth + idle, NULL, NULL, 0);
  CHECK(cq != NULL);

  const size_t heap = Heap();
  for (int qp = 0; qp < busy + idle; ++qp) {
    struct mrc_qp_init_attr init = {
        .send_cq = cq,
        .recv_cq = cq,
        .cap = {.max_send_wr = qp < busy ? depth : 1,
                .max_recv_wr = 1,
                .max_send_sge = 1},
        .pd = pd};
    qps[qp] = mrc_create_qp(context, &init);
    CHECK(qps[qp] != NULL && mrc_get_qpn(qps[qp], &own->qpns[qp]) == 0);
  }
  Meet(kCreated);
  for (int qp = 0; qp < busy + idle; ++qp) Connect(qp);
  Meet(kConnected);

  double gbps = 0;
  size_t idle_bytes = 0;
  if (sends) {
    Stream(0, busy + idle, 1, 1, 0);
    idle_bytes = idle == 0 ? 0 : (Heap() - heap) / idle;
    gbps = Stream(0, busy, depth, size, seconds);
  }
  Meet(kSent);
  CHECK(buffer[0] == 1 && memcmp(buffer, buffer + 1, size - 1) == 0);
  own->sleeping_share = SleepingShare(seconds);
  Meet(kSlept);
  if (sends) {
    printf(
        "{\"gbps\": %.3f, \"idle_qp_bytes\": %zu, \"sleeping_share\": %.5f}\n",
        gbps, idle_bytes,
        own->sleeping_share > peer->sleeping_share ? own->sleeping_share
                                                   : peer->sleeping_share);
  }
  return 0;
}
