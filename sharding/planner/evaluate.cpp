#include "sharding/planner/evaluate.hpp"

#include <algorithm>

#include "sharding/planner/memory.hpp"

namespace ringlet::planner {

bool Routes::is_possible(const Sharding& from, const Sharding& to) {
  return std::ranges::includes(from.partial(), to.partial());
}

const std::vector<Move>& Routes::between(const Tensor& tensor, const Sharding& from,
                                         const Sharding& to) {
  const std::pair key(tensor.shape, tensor.type);
  if (!kinds_.contains(key)) kinds_.emplace(key, Kind{{prices_, tensor.shape, tensor.type}});
  Kind& kind = kinds_.at(key);
  const auto [entry, added] =
      kind.routes.try_emplace({from.spec(), from.partial(), to.spec(), to.partial()});
  if (added) entry->second = kind.router.route(from, to);
  return entry->second;
}

double seconds_of(const std::vector<Move>& moves) {
  double seconds = 0;
  for (const Move& move : moves) seconds += move.seconds;
  return seconds;
}

std::optional<Evaluation> evaluate(const Graph& graph, const Choice& choice, Routes& routes) {
  for (const auto& [a, b] : graph.same_layout) {
    if (layout_of(graph, choice, a) != layout_of(graph, choice, b)) return std::nullopt;
  }
  Evaluation result;
  for (std::size_t at = 0; at < graph.operations.size(); ++at) {
    const Operation& operation = graph.operations[at];
    const Strategy& strategy = operation.strategies[choice[at]];
    result.compute_seconds += strategy.seconds * graph.times(operation);
    result.moves.emplace_back();
    for (std::size_t i = 0; i < operation.arguments.size(); ++i) {
      const Argument& argument = operation.arguments[i];
      const Sharding& from = layout_of(graph, choice, argument.tensor);
      if (!Routes::is_possible(from, strategy.arguments[i])) return std::nullopt;
      result.moves.back().push_back(
          routes.between(graph.tensors[argument.tensor], from, strategy.arguments[i]));
      for (const Move& move : result.moves.back().back()) {
        result.move_seconds[move.kind] += move.seconds * argument.times;
      }
    }
  }
  result.seconds = result.compute_seconds;
  for (const auto& [kind, seconds] : result.move_seconds) result.seconds += seconds;

  const std::vector<double> levels = memory_levels(graph, choice);
  const auto peak = std::ranges::max_element(levels);
  result.peak_bytes = *peak;
  result.peak_operation = static_cast<int>(peak - levels.begin());
  return result;
}

}  // namespace ringlet::planner
