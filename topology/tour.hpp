#pragma once

#include "topology/topology.hpp"

namespace ringlet {

/// Puts one slice's hosts in the order of a good ring. It ends with the slowest, which so becomes a
/// leaf of trees.
std::vector<Location> tour_of(std::vector<Location> hosts, const Fabric& fabric);

}  // namespace ringlet
