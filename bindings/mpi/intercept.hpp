// The frame of every intercepted call.
#pragma once

#include "bindings/mpi/comm_state.hpp"

namespace ringlet::mpi {

/// `take` runs the call, or says why not, and then `pass_on` hands it to MPI. Short of a program's
/// error, that must follow from what all ranks share.
template <class Take, class PassOn>
int intercept(Collective collective, MPI_Comm comm, Take take, PassOn pass_on) noexcept {
  try {
    MpiCommState& state = state_of(comm);
    const Route route = state.route == Route::taken ? take(state) : state.route;
    count_call(collective, route);
    if (route == Route::taken) return MPI_SUCCESS;
  } catch (const std::exception& error) {
    return raise(comm, error);
  }
  return pass_on();
}

}  // namespace ringlet::mpi
