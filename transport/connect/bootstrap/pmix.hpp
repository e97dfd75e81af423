// Start-up through the launcher's PMIx server, as under mpirun or srun --mpi=pmix.
#pragma once

#include "transport/connect/bootstrap/bootstrap.hpp"

namespace ringlet {

/// Nothing if no server answers. The server remembers keys, so a program that runs before another
/// in one rank needs a `prefix` of its own.
std::optional<Bootstrap> bootstrap_from_pmix(const Settings& settings,
                                             std::string_view prefix = "ringlet");

}  // namespace ringlet
