// Reads the parts of a graph file that describe layouts and strategies.
#pragma once

#include "base/json.hpp"
#include "sharding/planner/strategies.hpp"

namespace ringlet::planner {

/// Runs `action`. If it throws an Error, reports that error at `place` in the file.
template <class Action>
auto blaming(const Json& place, const Action& action) {
  try {
    return action();
  } catch (const Error& error) {
    place.refuse(error.what());
  }
}

/// A spec, or an object with "spec" and "partial". The result is simplified().
Sharding read_layout(const Json& layout, const Tensor& tensor, const Mesh& mesh);

/// For an operation of any kind but "repeat".
std::vector<Strategy> read_strategies(const Json& operation, std::string_view kind,
                                      const Operands& operands, const Graph& graph);

}  // namespace ringlet::planner
