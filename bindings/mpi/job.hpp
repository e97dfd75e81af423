// Starts Ringlet in MPI_Init, among the ranks of MPI_COMM_WORLD.
#pragma once

#include <mpi.h>
#include <ringlet/ringlet.hpp>

#include "bindings/mpi/report.hpp"

namespace ringlet::mpi {

/// The same on all ranks, and constant after MPI_Init.
struct Job {
  Route route = Route::taken;
  bool minds_devices = false;  ///< Some rank has a GPU that its MPI may be able to use.
  /// On some rank, a tool's own Wait or Test could pass our requests straight to MPI.
  bool hides_waits = false;
  /// All other communicators are its subsets. It runs no calls, so no call can make it fail.
  Communicator root;
};

Job& job();

bool mpi_is_running();

/// Whether the program or a tool defines a Wait, Test or Start function, which comes before ours.
bool has_own_waits();

/// Collective. If Ringlet cannot start on some rank, one rank warns and all get an empty result.
Communicator connect(MPI_Comm comm, const std::string& name);

/// Says once that a buffer is not host memory, unless this MPI is known to expect that.
void warn_of_device();

}  // namespace ringlet::mpi
