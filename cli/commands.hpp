#pragma once

#include <string>
#include <vector>

namespace ringlet {

void print_info();

/// Becomes `command`. If it cannot, it says why and returns the status that a shell would.
int execute(std::vector<std::string> command, bool preload_mpi);

}  // namespace ringlet
