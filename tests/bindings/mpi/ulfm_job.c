// Rank 1 dies, and the others recover as ULFM has it.
#include <mpi.h>

#include <mpi-ext.h>
#include <signal.h>
#include <stdio.h>

int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 1;
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm survivors = MPI_COMM_NULL;
  MPI_Init(&argc, &argv);
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  MPI_Comm_rank(comm, &rank);
  MPI_Barrier(comm);
  if (rank == 1) raise(SIGKILL);

  int kind = MPI_SUCCESS;
  MPI_Error_class(MPI_Barrier(comm), &kind);
  if (kind != MPIX_ERR_PROC_FAILED && kind != MPIX_ERR_REVOKED) return 1;
  MPIX_Comm_revoke(comm);
  MPIX_Comm_shrink(comm, &survivors);
  MPI_Allreduce(MPI_IN_PLACE, &ranks, 1, MPI_INT, MPI_SUM, survivors);
  printf("%d ranks go on\n", ranks);
  return MPI_Finalize();
}
