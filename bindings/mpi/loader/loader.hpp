#pragma once

#include "bindings/mpi/loader/entry.hpp"

namespace ringlet::mpi {

/// If no build serves the program's MPI, the entry passes every call on.
Entry entry_for(const char* name);

}  // namespace ringlet::mpi
