// Chooses the strategies that make a step quickest within the memory bound.
#pragma once

#include "sharding/planner/evaluate.hpp"

namespace ringlet::planner {

struct Solution {
  /// At the time limit, the status is `within_gap` if a plan was found, and `unknown` if not.
  enum Status { optimal, within_gap, infeasible, unknown };
  Status status = unknown;
  std::string reason = {};  ///< Why there is no plan.
  Choice choice = {};
  Evaluation evaluation = {};
  double gap = 0;  ///< No plan is quicker by more than this fraction of this plan's time.

  bool has_plan() const { return status == optimal || status == within_gap; }
};

Solution solve(const Graph& graph, const Cluster& cluster, std::chrono::milliseconds time_limit);

}  // namespace ringlet::planner
