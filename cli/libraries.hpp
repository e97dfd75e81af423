#pragma once

#include <string>

namespace ringlet {

/// The absolute path of one of Ringlet's shared libraries, such as "libringlet_mpi.so".
std::string library_path(const std::string& name);

}  // namespace ringlet
