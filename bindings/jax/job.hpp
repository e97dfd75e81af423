#pragma once

#include <ringlet/ringlet.hpp>

namespace ringlet::jax {

/// The processes of the JAX job, each with its process index as its rank.
Communicator join_job();

/// Of this process's compiled programs that communicate, the fewest devices that one runs on.
std::optional<int> smallest_mesh();

}  // namespace ringlet::jax
