#pragma once

#include "bindings/mpi/loader/entry.hpp"

namespace ringlet::mpi {

/// Makes the entry for an exported function. If no build serves the program's MPI, the entry passes
/// every call on.
Entry entry_for(const char* name);

/// Finds the function in MPI, or in the next tool that wraps it. Null if there is none.
Function find_function(const std::string& name);

/// The code of a call that the program's MPI cannot make. No error code is the same in all MPIs,
/// and mpi4py raises NotImplementedError for this one.
inline constexpr int kUnavailable = static_cast<int>(0xaaaaaaaa);

/// Makes a `_c` call through the entry's `next`, which takes ints.
int call_narrowed(const Entry& entry, const Words& words);

}  // namespace ringlet::mpi
