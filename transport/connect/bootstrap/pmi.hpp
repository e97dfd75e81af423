// Start-up through version 1 of the PMI protocol, as under MPICH's and Intel's mpiexec.
#pragma once

#include "transport/connect/bootstrap/bootstrap.hpp"

namespace ringlet {

/// Empty if no server answers. For `prefix`, see bootstrap_from_pmix.
std::optional<Bootstrap> bootstrap_from_pmi(const Settings& settings, std::string_view prefix);

/// Whether this process must say goodbye to a PMI server as it exits. It then cannot exec: the
/// launcher would take the program's end for a crash, and a goodbye closes the rank's connection.
bool owes_pmi_goodbye();

}  // namespace ringlet
