// Start-up through the launcher's PMIx server, as under mpirun or srun --mpi=pmix.
#pragma once

#include "transport/bootstrap/bootstrap.hpp"

namespace ringlet {

/// Nothing if no server answers.
std::optional<Bootstrap> bootstrap_from_pmix(Duration timeout);

}  // namespace ringlet
