#include "sharding/planner/memory.hpp"

#include <algorithm>
#include <numeric>

namespace ringlet::planner {

std::vector<Lifetime> lifetimes_in(const Graph& graph) {
  const int end = static_cast<int>(graph.operations.size()) - 1;
  const auto repeat_of = [&](const Tensor& tensor) {
    return graph.operations[tensor.producer].repeat;
  };
  std::vector<Lifetime> lives(graph.tensors.size());
  std::vector<bool> carried(lives.size());
  for (int at = 0; at <= end; ++at) {
    const Operation& operation = graph.operations[at];
    for (std::size_t i = 0; i < operation.arguments.size(); ++i) {
      const int number = operation.arguments[i].tensor;
      const Tensor& tensor = graph.tensors[number];
      Lifetime& life = lives[number];
      life.last = std::max(life.last, at);
      const bool is_carry = operation.kind == "carry";
      if (!operation.repeat || (is_carry && i == 0)) continue;
      if (repeat_of(tensor) == operation.repeat && !is_carry) continue;
      // Later rounds need this tensor too, or their own copy of it.
      const Repeat& repeat = graph.repeats[*operation.repeat];
      life.last = std::max(life.last, repeat.last);
      if (is_carry) {
        carried[number] = true;
      } else if (repeat_of(tensor)) {
        life.copies = graph.repeats[*repeat_of(tensor)].times;
      } else if (tensor.role == Role::parameter) {
        life.copies = std::max(life.copies, repeat.times);
      }
    }
  }

  for (std::size_t number = 0; number < lives.size(); ++number) {
    const Tensor& tensor = graph.tensors[number];
    const Operation& producer = graph.operations[tensor.producer];
    Lifetime& life = lives[number];
    // During a settle or a carry, the tensor counts as that operation's argument, not its output.
    life.first = tensor.producer + (producer.only_moves() ? 1 : 0);
    life.last = tensor.role == Role::intermediate ? std::max(life.last, tensor.producer) : end;
    if (tensor.until) life.last = std::max(life.last, graph.tensors[*tensor.until].producer);
    if (tensor.role == Role::output && !carried[number]) life.copies = graph.times(producer);
    life.copies = tensor.copies.value_or(life.copies);
    if (life.copies > 1 && producer.repeat) {
      life.first = graph.repeats[*producer.repeat].first;
      life.last = std::max(life.last, graph.repeats[*producer.repeat].last);
    }
  }
  return lives;
}

std::vector<double> memory_levels(const Graph& graph, const Choice& choice) {
  const std::vector<Lifetime> lives = lifetimes_in(graph);
  std::vector<double> levels(graph.operations.size() + 1);
  for (int number = 0; number < std::ssize(lives); ++number) {
    const double bytes = local_bytes(graph.tensors[number], layout_of(graph, choice, number));
    levels[lives[number].first] += bytes * lives[number].copies;
    levels[lives[number].last + 1] -= bytes * lives[number].copies;
  }
  levels.pop_back();
  std::partial_sum(levels.begin(), levels.end(), levels.begin());

  for (std::size_t at = 0; at < levels.size(); ++at) {
    const Operation& operation = graph.operations[at];
    for (std::size_t i = 0; i < operation.arguments.size(); ++i) {
      const int number = operation.arguments[i].tensor;
      const Sharding& needed = operation.strategies[choice[at]].arguments[i];
      if (needed == layout_of(graph, choice, number)) continue;
      levels[at] += local_bytes(graph.tensors[number], needed);
    }
  }
  return levels;
}

}  // namespace ringlet::planner
