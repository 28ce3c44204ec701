/* Three parts for runtime_test.sh: a libstdc++ that is newer than any other, an
 * extension that needs it, as PyTorch's does, and a program that does what each
 * of its arguments says. */

#if defined(RUNTIME)

int FromTheFuture(void) { return 99; }

#elif defined(EXTENSION)

int FromTheFuture(void);
int Extension(void) { return FromTheFuture(); }

#else

#define _GNU_SOURCE
#include <dlfcn.h>
#include <err.h>
#include <infiniband/verbs.h>
#include <link.h>
#include <pthread.h>
#include <string.h>
#include <unistd.h>

static struct ibv_context* context;

static int RefuseRuntime(struct dl_phdr_info* object, size_t size, void* none) {
  const char* name = object->dlpi_name;
  if (strstr(name, "libstdc++") || strstr(name, "libgcc_s") ||
      strstr(name, "libabsl")) {
    errx(1, "%s is loaded", name);
  }
  return 0;
}

static void Note(void* cleaned) { *(int*)cleaned = 1; }

static void* AwaitEvent(void* cleaned) {
  struct ibv_async_event event;
  pthread_cleanup_push(Note, cleaned);
  ibv_get_async_event(context, &event);
  pthread_cleanup_pop(0);
  return NULL;
}

static void CancelAWait(void) {
  pthread_t thread;
  int cleaned = 0;
  void* result = NULL;
  pthread_create(&thread, NULL, AwaitEvent, &cleaned);
  pthread_cancel(thread);
  pthread_join(thread, &result);
  if (result != PTHREAD_CANCELED || !cleaned) errx(1, "it was not unwound");
  if (ibv_close_device(context) != 0) err(1, "ibv_close_device");
}

int main(int argc, char** argv) {
  for (char** step = argv + 1; *step != NULL; ++step) {
    if (strcmp(*step, "open") == 0) {
      struct ibv_device** list = ibv_get_device_list(NULL);
      if (!list || !(context = ibv_open_device(list[0]))) err(1, "no device");
    } else if (strcmp(*step, "alone") == 0) {
      dl_iterate_phdr(RefuseRuntime, NULL);
    } else if (strcmp(*step, "cancel") == 0) {
      CancelAWait();
    } else if (dlopen(*step, RTLD_NOW | RTLD_GLOBAL) == NULL) {
      errx(1, "%s", dlerror());
    }
  }
  return 0;
}

#endif
