#include "sharding/planner/solve.hpp"

#include <algorithm>

#include "sharding/planner/formulation.hpp"

namespace ringlet::planner {
namespace {

/// Only partial sums can make moves impossible. Ruling out strategies in the order of the
/// operations finds the first operation that has none left.
std::string explain_conflict(const Graph& graph) {
  std::vector<std::vector<const Sharding*>> possible(graph.tensors.size());
  for (const Operation& operation : graph.operations) {
    const Tensor* lacking = nullptr;
    for (const Strategy& strategy : operation.strategies) {
      bool runs = true;
      for (std::size_t i = 0; runs && i < strategy.arguments.size(); ++i) {
        const int tensor = operation.arguments[i].tensor;
        runs = possible[tensor].empty() || std::ranges::any_of(possible[tensor], [&](auto* from) {
                 return Routes::is_possible(*from, strategy.arguments[i]);
               });
        if (!runs) lacking = &graph.tensors[tensor];
      }
      if (runs) possible[operation.output].push_back(&strategy.output);
    }
    if (lacking != nullptr && possible[operation.output].empty()) {
      return fmt::format("\"{}\" needs \"{}\" as a partial sum, which no operation makes it",
                         graph.tensors[operation.output].name, lacking->name);
    }
  }
  return "the pins and custom strategies need partial sums that exclude each other";
}

Solution out_of_time() {
  return {Solution::unknown, "the time limit came before any plan; raise --time-limit"};
}

class Solver {
 public:
  Solver(const Graph& graph, const Cluster& cluster, Deadline deadline)
      : graph_(graph), formulation_(graph), routes_(cluster), deadline_(deadline) {}

  Solution run() {
    const std::optional<Sum> seconds = formulation_.seconds(routes_, deadline_);
    if (!seconds) return out_of_time();
    // The program is much easier without the memory bound, which may not matter.
    Solution quickest = quickest_of(formulation_, *seconds);
    if (quickest.status == Solution::infeasible) quickest.reason = explain_conflict(graph_);
    if (!quickest.has_plan() || fits(quickest)) return quickest;

    const double limit = *graph_.device.memory_bytes;
    const double unit = quickest.evaluation.peak_bytes;
    const Variable peak = formulation_.add_peak_memory(unit);
    // The solver has tolerances. If they let a plan pass that is just too large, ask for less.
    for (double margin = 0;; margin = std::max(margin * 4, 1e-7)) {
      Formulation bounded = formulation_;
      bounded.require_at_most(peak, limit / unit - margin);
      Solution solution = quickest_of(bounded, *seconds);
      if (solution.status == Solution::infeasible) solution.reason = explain_memory(peak, quickest);
      if (!solution.has_plan() || fits(solution)) return solution;
    }
  }

 private:
  bool fits(const Solution& solution) const {
    const std::optional<double>& limit = graph_.device.memory_bytes;
    return !limit || solution.evaluation.peak_bytes <= *limit;
  }

  /// The solver sees costs relative to the largest. A huge cost that stands for "never" would hide
  /// all the others, so such costs are capped and the program is solved again.
  Solution quickest_of(const Formulation& formulation, Sum seconds) {
    Solution solution = minimise(formulation, seconds);
    const double total = solution.evaluation.seconds;
    const auto hides = [&](const Term& term) { return term.factor > 1e6 * total; };
    if (!solution.has_plan() || total == 0 || std::ranges::none_of(seconds, hides)) return solution;
    for (Term& term : seconds) term.factor = std::min(term.factor, 2 * total);
    return quickest_of(formulation, std::move(seconds));
  }

  Solution minimise(const Formulation& formulation, const Sum& objective) {
    const IntegerProgram::Outcome outcome = formulation.program().minimise(objective, deadline_);
    if (outcome.values.empty())
      return outcome.proven ? Solution{Solution::infeasible} : out_of_time();
    Solution solution{outcome.proven ? Solution::optimal : Solution::within_gap};
    solution.choice = formulation.choice_in(outcome.values);
    solution.evaluation = evaluate(graph_, solution.choice, routes_).value();
    if (!outcome.proven && outcome.bound < solution.evaluation.seconds) {
      solution.gap = 1 - outcome.bound / solution.evaluation.seconds;
    }
    return solution;
  }

  std::string explain_memory(Variable peak, const Solution& known) {
    std::string reason =
        fmt::format("no plan fits the memory bound of {:.0f} bytes", *graph_.device.memory_bytes);
    // The answer is known by now, so the search for a hint is kept short.
    deadline_ = std::min(deadline_, Deadline::clock::now() + std::chrono::seconds(5));
    Solution smallest = minimise(formulation_, {{peak}});
    if (!smallest.has_plan() || smallest.evaluation.peak_bytes > known.evaluation.peak_bytes) {
      smallest = known;
      smallest.status = Solution::within_gap;
    }
    const Operation& operation = graph_.operations[smallest.evaluation.peak_operation];
    return fmt::format("{}; the smallest{} takes {:.0f} while it makes \"{}\"", reason,
                       smallest.status == Solution::optimal ? "" : " found",
                       smallest.evaluation.peak_bytes, graph_.tensors[operation.output].name);
  }

  const Graph& graph_;
  Formulation formulation_;
  Routes routes_;
  Deadline deadline_;
};

}  // namespace

Solution solve(const Graph& graph, const Cluster& cluster, std::chrono::milliseconds time_limit) {
  sharding::check_ranks(graph.mesh, cluster.size());
  return Solver(graph, cluster, Deadline::clock::now() + time_limit).run();
}

}  // namespace ringlet::planner
