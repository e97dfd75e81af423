// Counts which calls were taken and which were passed on, for RINGLET_LOG=info.
#pragma once

#include <ringlet/types.hpp>

namespace ringlet::mpi {

/// Where a call went, and if to MPI, why.
enum class Route : std::uint8_t {
  taken,
  intercommunicator,
  one_rank,
  reduction,
  bad_argument,
  not_started,
  being_freed
};

void count_call(Collective collective, Route route);
/// Collective over MPI_COMM_WORLD, whose rank 0 prints.
void report_calls();

void warn(std::string_view text) noexcept;

}  // namespace ringlet::mpi
