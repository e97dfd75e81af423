#pragma once

#include <ringlet/cluster.hpp>

#include "topology/description.hpp"

namespace ringlet {

/// What a job on such a cluster would find. A blueprint that contradicts itself is an Error.
/// `processes` gets each rank's own account.
Topology imagine(const Blueprint& blueprint, std::vector<Whereabouts>* processes = nullptr);

/// For the project's own tools.
const Topology& topology_of(const Cluster& cluster);

}  // namespace ringlet
