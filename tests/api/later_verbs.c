/* Stands for a later rdma-core than the one installed: its library with
 * -DLIBRARY, and otherwise a program that was linked with it. */

#define _GNU_SOURCE
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

int ibv_query_gid_type(struct ibv_context* context, uint8_t port,
                       unsigned index, int* type);
int ibv_query_port_speed(struct ibv_context* context, uint32_t port,
                         uint64_t* speed);

#ifdef LIBRARY

int ibv_query_gid_type(struct ibv_context* context, uint8_t port,
                       unsigned index, int* type) {
  abort();
}

int ibv_query_port_speed(struct ibv_context* context, uint32_t port,
                         uint64_t* speed) {
  abort();
}

#else

int main(void) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  struct ibv_context* context = ibv_open_device(devices[0]);
  ibv_free_device_list(devices);
  int type = 0;
  uint64_t speed = 0;
  if (ibv_query_gid_type(context, 1, 0, &type) != 0) return 1;
  __typeof__(&ibv_query_port_speed) fetched =
      dlvsym(RTLD_DEFAULT, "ibv_query_port_speed", "IBVERBS_1.16");
  if (fetched(context, 1, &speed) != 0 ||
      ibv_query_port_speed(context, 1, &speed) != 0)
    return 1;
  printf("RoCE v2: %d, speed: %d\n", type, (int)speed);
  return ibv_close_device(context);
}

#endif
