// The Ringlet communicator behind an MPI one. It is made at the first collective, so it does not
// matter how the MPI one came about, and one that runs no collective costs nothing.
#pragma once

#include <mpi.h>
#include <ringlet/ringlet.hpp>

#include "bindings/mpi/report.hpp"

namespace ringlet::mpi {

struct MpiCommState {
  Route route = Route::taken;  ///< The same on all ranks.
  int rank = 0;
  int size = 0;
  Communicator communicator;
};

/// Collective the first time. It lasts until the MPI communicator is freed.
MpiCommState& state_of(MPI_Comm comm);

/// Whether MPI is running, and is the one that this library was built for.
bool mpi_is_usable();

/// Aborts the Ringlet communicator behind `comm` on all ranks, passes the failure to MPI's error
/// handler for `comm`, and returns its code.
int raise(MPI_Comm comm, const std::exception& error) noexcept;

}  // namespace ringlet::mpi
