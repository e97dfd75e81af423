// The layouts that one move leads to.
#pragma once

#include "sharding/boxes.hpp"

namespace ringlet::sharding {

/// The moves that can start at `from` and stay on its mesh, not yet priced. The partial axes
/// `summed` are reduced all at once or not at all, so that a 16-bit float is rounded once. `from`
/// must be simplified().
std::vector<Move> moves_from(const Sharding& from, const TensorShape& shape, const Axes& summed);

}  // namespace ringlet::sharding
