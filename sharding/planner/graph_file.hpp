// Reads a graph file, whose format is in docs/planner.md.
#pragma once

#include "base/json.hpp"
#include "sharding/planner/graph.hpp"

namespace ringlet::planner {

/// The paths in the result's blueprint are as the file has them.
Graph read_graph(const Json& file);

}  // namespace ringlet::planner
