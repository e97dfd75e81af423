// Start-up through the launcher's PMIx server, as under mpirun or srun --mpi=pmix.
#pragma once

#include "transport/connect/bootstrap/bootstrap.hpp"

namespace ringlet {

/// Empty if no server answers. The server remembers keys, so if two programs run one after the
/// other in a rank, such as `ringlet exec` and its command, each needs its own `prefix`.
std::optional<Bootstrap> bootstrap_from_pmix(const Settings& settings,
                                             std::string_view prefix = "ringlet");

}  // namespace ringlet
