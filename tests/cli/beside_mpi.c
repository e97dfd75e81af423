// Uses MPI and Ringlet in one process. Its argument says which starts first.
#include <mpi.h>
#include <ringlet/ringlet.h>

#include <stdio.h>

int main(int argc, char** argv) {
  ringlet_communicator* world = NULL;
  const int mpi_is_first = argc > 1 && argv[1][0] == 'm';
  if (mpi_is_first) MPI_Init(NULL, NULL);
  if (ringlet_init(NULL, &world) != RINGLET_OK) return fputs(ringlet_last_error(), stderr), 1;
  if (!mpi_is_first) MPI_Init(NULL, NULL);

  int rank = 0;
  int by_mpi = 1;
  int by_ringlet = 1;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Allreduce(MPI_IN_PLACE, &by_mpi, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  ringlet_allreduce(world, &by_ringlet, &by_ringlet, 1, RINGLET_I32, RINGLET_SUM);
  if (rank == 0) printf("%d and %d ranks\n", by_mpi, by_ringlet);
  return MPI_Finalize();
}
