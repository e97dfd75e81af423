// Communicators stay open until the process exits, since MPI_Finalize runs the program's attribute
// callbacks, which may still make collective calls.
#include "bindings/mpi/comm_state.hpp"

extern "C" int MPI_Finalize() {
  if (ringlet::mpi::mpi_is_usable()) ringlet::mpi::report_calls();
  return PMPI_Finalize();
}
