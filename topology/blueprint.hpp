#pragma once

#include <ringlet/cluster.hpp>

#include "topology/description.hpp"

namespace ringlet {

/// The topology that a job on the imagined cluster would find. A blueprint that contradicts itself
/// is an Error. `processes`, if given, gets each rank's Whereabouts.
Topology imagine(const Blueprint& blueprint, std::vector<Whereabouts>* processes = nullptr);

/// For the project's own tools.
const Topology& topology_of(const Cluster& cluster);

}  // namespace ringlet
