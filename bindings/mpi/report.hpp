// Counts which calls were taken and which were passed on, for RINGLET_LOG=info.
#pragma once

#include "bindings/mpi/loader/entry.hpp"

namespace ringlet::mpi {

/// Where a call went, and if to MPI, why.
enum class Route : std::uint8_t {
  taken,
  intercommunicator,
  one_rank,
  reduction,
  bad_argument,
  not_started,
  being_freed,
  not_set_up,
  device,
  fault_tolerant,
  revoked,
  hidden_waits
};

inline constexpr std::size_t kCollectiveRows = 17;

bool wants_report();
/// Makes this process count its calls, and names the rank that prints the sums. Either all ranks of
/// MPI_COMM_WORLD call it or none does, whatever their own log levels.
void report_at(int rank);
void count_call(const Entry& entry, Route route);
/// After report_at, it is collective. Otherwise a rank that wants a report prints its own counts.
void report_calls();

}  // namespace ringlet::mpi
