#pragma once

#include <ringlet/ringlet.hpp>

namespace ringlet::jax {

/// The processes of the JAX job, each with its process index as its rank. The caller holds the GIL.
Communicator join_job();

}  // namespace ringlet::jax
