// A solution, for people and for programs.
#pragma once

#include "sharding/planner/solve.hpp"

namespace ringlet::planner {

std::string table_of(const Graph& graph, const Solution& solution);
std::string json_of(const Graph& graph, const Solution& solution);

}  // namespace ringlet::planner
