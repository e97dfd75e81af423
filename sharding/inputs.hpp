// The fields of sharding's input struct, for Current.
#pragma once

#include <ringlet/mesh.hpp>

#include "base/inputs.hpp"

namespace ringlet {

RINGLET_FIELDS(TrainingStep, parameter_bytes, optimizer_bytes, activation_bytes, saved_bytes,
               layers, batch, microbatches, allreduces_per_layer, compute_seconds, memory_limit)

}  // namespace ringlet
