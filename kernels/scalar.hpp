// The reductions that vectors do not help: integer averages and complex products.
#pragma once

#include "kernels/reduce.hpp"

namespace ringlet {

/// `combine` is null for all other pairs.
Reducer find_scalar_reducer(DataType type, Op op);

}  // namespace ringlet
