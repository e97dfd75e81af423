// The layouts that one move leads to.
#pragma once

#include "sharding/boxes.hpp"

namespace ringlet::sharding {

/// They stay on the mesh, and are not priced yet. The partial axes `summed` are reduced all at once
/// or not at all, so that a 16-bit float is rounded once. `from` must be simplified().
std::vector<Move> moves_from(const Sharding& from, const TensorShape& shape, const Axes& summed);

}  // namespace ringlet::sharding
