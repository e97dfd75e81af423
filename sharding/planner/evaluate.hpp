// What a choice of strategies costs.
#pragma once

#include "sharding/planner/graph.hpp"
#include "sharding/router.hpp"

namespace ringlet::planner {

/// The cheapest moves of a graph's tensors. Tensors of one shape and type share the work.
class Routes {
 public:
  explicit Routes(const Cluster& cluster) : prices_(cluster) {}
  Routes(const Routes&) = delete;
  Routes& operator=(const Routes&) = delete;

  /// A move can finish a partial sum, but cannot begin one.
  static bool is_possible(const Sharding& from, const Sharding& to);
  const std::vector<Move>& between(const Tensor& tensor, const Sharding& from, const Sharding& to);

 private:
  struct Kind {
    sharding::Router router;
    std::map<std::tuple<Splits, Axes, Splits, Axes>, std::vector<Move>> routes = {};
  };
  sharding::Prices prices_;
  std::map<std::pair<TensorShape, DataType>, Kind> kinds_;
};

double seconds_of(const std::vector<Move>& moves);

struct Evaluation {
  /// By operation and argument.
  std::vector<std::vector<std::vector<Move>>> moves;
  double compute_seconds = 0;
  std::map<Move::Kind, double> move_seconds;
  double seconds = 0;  ///< The total. Computing and moves are assumed not to overlap.
  double peak_bytes = 0;
  int peak_operation = 0;
};

/// Empty if the choice needs an impossible move, or gives tied tensors (`same_layout`) different
/// layouts. The memory bound is not checked.
std::optional<Evaluation> evaluate(const Graph& graph, const Choice& choice, Routes& routes);

}  // namespace ringlet::planner
