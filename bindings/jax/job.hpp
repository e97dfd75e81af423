#pragma once

#include <ringlet/ringlet.hpp>

namespace ringlet::jax {

/// Returns a communicator of the JAX job's processes. A process's rank is its process index.
Communicator join_job();

/// The fewest devices used by any of this process's compiled programs that contain a collective.
std::optional<int> smallest_mesh();

}  // namespace ringlet::jax
