#pragma once

#include <ringlet/cluster.hpp>

#include "topology/topology.hpp"

namespace ringlet {

/// What a job on such a cluster would find. A blueprint that contradicts itself is an Error.
Topology imagine(const Blueprint& blueprint);

/// For the project's own tools.
const Topology& topology_of(const Cluster& cluster);

}  // namespace ringlet
