// Averages a number over all ranks: mpirun -n 4 ./allreduce_c
#include <ringlet/ringlet.h>

#include <stdio.h>
#include <stdlib.h>

static void check(ringlet_code code) {
  if (code == RINGLET_OK) return;
  fprintf(stderr, "%s\n", ringlet_last_error());
  exit(1);
}

int main(void) {
  ringlet_communicator* world;
  int rank, size;
  check(ringlet_init(NULL, &world));
  check(ringlet_rank(world, &rank));
  check(ringlet_size(world, &size));
  double x = rank;
  check(ringlet_allreduce(world, &x, &x, 1, RINGLET_F64, RINGLET_AVERAGE));
  printf("rank %d of %d: the average is %g\n", rank, size, x);
  check(ringlet_close(world));
}
