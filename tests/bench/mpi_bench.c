/* An ordinary MPI program. It is built with each MPI's own compiler.
 *
 *   mpi_bench check SECONDS [COMMAND]  All-reduces of many sizes, with every
 *                                      element checked. Rank 0 runs COMMAND
 *                                      halfway.
 *   mpi_bench time SECONDS             For each size from 8 bytes to 4 MiB, the
 *                                      mean times of a ping-pong's half and of
 *                                      an all-reduce, as lines of JSON. */

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMostWords = (4 << 20) / sizeof(int64_t) };

static int rank, ranks;
static int64_t given[kMostWords], sum[kMostWords];

/* By rank 0's clock, so that all stop together. */
static double since(double start) {
  double seconds = MPI_Wtime() - start;
  MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, MPI_COMM_WORLD);
  return seconds;
}

static void all_reduce(int words) {
  MPI_Allreduce(given, sum, words, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
}

static void half_ping_pong(int words) {
  static int turn = 0;
  if (rank > 1) return;
  if (turn++ % 2 == rank) {
    MPI_Send(given, words, MPI_INT64_T, 1 - rank, 0, MPI_COMM_WORLD);
  } else {
    MPI_Recv(sum, words, MPI_INT64_T, 1 - rank, 0, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
  }
}

static void check(double seconds, const char* command) {
  const double start = MPI_Wtime();
  int64_t round = 0;
  for (double now = 0; now < seconds || round < 40;
       now = since(start), ++round) {
    const int words = kMostWords >> round % 20;
    for (int i = 0; i < words; ++i) given[i] = (round + i) * (rank + 1);
    if (rank == 0 && command != NULL && now >= seconds / 2) {
      /* NOLINTNEXTLINE(cert-env33-c): it is the user's own. */
      if (system(command) != 0) MPI_Abort(MPI_COMM_WORLD, 1);
      command = NULL;
    }
    all_reduce(words);
    for (int i = 0; i < words; ++i) {
      if (sum[i] == (round + i) * ranks * (ranks + 1) / 2) continue;
      fprintf(stderr, "element %d of %d is wrong\n", i, words);
      MPI_Abort(MPI_COMM_WORLD, 1);
    }
  }
  if (rank == 0) printf("all right in %d rounds\n", (int)round);
}

static double microseconds(void (*step)(int), int words, double seconds) {
  for (int i = 0; i < 4; ++i) step(words);
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  double elapsed = 0;
  int done = 0;
  while (elapsed < seconds) {
    const int batch = 2 + done / 4 * 2;
    for (int i = 0; i < batch; ++i) step(words);
    done += batch;
    elapsed = since(start);
  }
  return 1e6 * elapsed / done;
}

static void time_all(double seconds) {
  static const int kBytes[] = {8, 512, 8 << 10, 64 << 10, 1 << 20, 4 << 20};
  for (size_t i = 0; i < sizeof kBytes / sizeof *kBytes; ++i) {
    const int words = kBytes[i] / (int)sizeof *given;
    const double one_way = microseconds(half_ping_pong, words, seconds);
    const double reduce = microseconds(all_reduce, words, seconds);
    if (rank != 0) continue;
    printf("{\"bytes\":%d,\"one_way_us\":%.2f,\"all_reduce_us\":%.2f}\n",
           kBytes[i], one_way, reduce);
  }
}

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  /* Or every page would be the kernel's one page of zeros. */
  memset(given, 1, sizeof given);
  if (strcmp(argv[1], "check") == 0) {
    check(strtod(argv[2], NULL), argv[3]);
  } else {
    time_all(strtod(argv[2], NULL));
  }
  return MPI_Finalize();
}
