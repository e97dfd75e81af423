// The launcher's MPI, as a contender.
#pragma once

#include <ringlet/ringlet.hpp>

#include "base/timing.hpp"
#include "perf/workload.hpp"

namespace perf::mpi {

/// Starts MPI, and Ringlet through it, so that both number the ranks alike.
ringlet::Communicator init();
/// Not for use after an error: it would wait for ranks that are stuck.
void finalize();
std::string version();

/// MPI's blocking form of a workload's calls, unless it lacks the type, operator or size.
std::optional<Contender> contender(const Case& what, const Workload& workload);

}  // namespace perf::mpi
