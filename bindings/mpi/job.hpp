// Starts Ringlet in MPI_Init, among the ranks of MPI_COMM_WORLD.
#pragma once

#include <mpi.h>
#include <ringlet/ringlet.hpp>

#include "bindings/mpi/report.hpp"

namespace ringlet::mpi {

/// It is the same on all ranks, and does not change after MPI_Init.
struct Job {
  Route route = Route::taken;
  bool minds_devices = false;  ///< Some rank has a GPU that its MPI may be able to use.
  bool hides_waits = false;    ///< On some rank, a tool could take a request of ours to MPI.
  Communicator root;  ///< The others are its subsets. It runs no call, so that none can fail it.
};

Job& job();

bool mpi_is_running();

/// Whether the program or a tool defines a Wait, Test or Start function, which comes before ours.
bool has_own_waits();

/// Collective. If some rank cannot start, it is empty on all, after one warning.
Communicator connect(MPI_Comm comm, const std::string& name);

/// Says once that a buffer is not host memory, unless this MPI is known to expect that.
void warn_of_device();

}  // namespace ringlet::mpi
