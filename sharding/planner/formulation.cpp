#include "sharding/planner/formulation.hpp"

#include <algorithm>
#include <set>

#include "sharding/planner/memory.hpp"

namespace ringlet::planner {
namespace {

constexpr std::size_t kMostMoveVariables = 2'000'000;

void add_scaled(Sum& sum, const Sum& terms, double factor) {
  for (const Term& term : terms) sum.push_back({term.variable, term.factor * factor});
}

}  // namespace

Formulation::Formulation(const Graph& graph)
    : graph_(graph), uses_(graph.operations.size()), produced_(uses_.size()) {
  const int operations = static_cast<int>(graph.operations.size());
  for (int operation = 0; operation < operations; ++operation) {
    if (model_of(operation) != operation) continue;
    Sum all;
    uses_[operation].resize(graph.operations[operation].strategies.size());
    for (Variable& uses : uses_[operation]) all.push_back({uses = program_.add_binary()});
    program_.require(all, 1, 1);
    produced_[operation] = options_of(operation, {});
  }
  for (int operation = 0; operation < operations; ++operation) {
    const std::vector<Argument>& arguments = graph.operations[operation].arguments;
    for (std::size_t argument = 0; argument < arguments.size(); ++argument) {
      const auto [tensor, times] = arguments[argument];
      const std::tuple key(model_making(tensor), model_of(operation), argument);
      if (!edges_.contains(key))
        edges_.emplace(key, connect(tensor, options_of(model_of(operation), argument)));
      edges_.at(key).times += times;
      edges_.at(key).operations.push_back(operation);
    }
  }
  std::set<std::pair<int, int>> ties;
  for (const auto& [tensor, other] : graph.same_layout) {
    if (ties.emplace(model_making(tensor), model_making(other)).second) tie(tensor, other);
  }
}

std::vector<Formulation::Option> Formulation::options_of(
    int operation, std::optional<std::size_t> argument) const {
  std::vector<Option> options;
  std::map<std::pair<Splits, Axes>, std::size_t> numbers;
  const std::vector<Strategy>& strategies = graph_.operations[operation].strategies;
  for (std::size_t strategy = 0; strategy < strategies.size(); ++strategy) {
    const Sharding& layout =
        argument ? strategies[strategy].arguments[*argument] : strategies[strategy].output;
    const auto [entry, added] =
        numbers.try_emplace({layout.spec(), layout.partial()}, options.size());
    if (added) options.push_back({&layout, {}});
    options[entry->second].strategies.push_back({uses_[operation][strategy]});
  }
  return options;
}

/// Adds rows 2 and 3 of the program for one argument.
Formulation::Edge Formulation::connect(int tensor, const std::vector<Option>& needed) {
  const std::vector<Option>& given = produced_[model_making(tensor)];
  if ((moves_ += given.size() * needed.size()) > kMostMoveVariables) {
    reject(
        "the program is past the limit of {} variables; use \"repeat\" for layers, pins, or "
        "fewer mesh axes",
        kMostMoveVariables);
  }
  Edge edge{tensor};
  std::vector<Sum> arriving(needed.size());
  for (const Option& from : given) {
    Sum leaving;
    for (std::size_t to = 0; to < needed.size(); ++to) {
      if (!Routes::is_possible(*from.layout, *needed[to].layout)) continue;
      const Variable moves = program_.add_continuous();
      edge.moves.push_back({moves, from.layout, needed[to].layout});
      leaving.push_back({moves});
      arriving[to].push_back({moves});
    }
    add_scaled(leaving, from.strategies, -1);
    program_.require(leaving, 0, 0);
  }
  for (std::size_t to = 0; to < needed.size(); ++to) {
    add_scaled(arriving[to], needed[to].strategies, -1);
    program_.require(arriving[to], 0, 0);
  }
  return edge;
}

void Formulation::tie(int tensor, int other) {
  for (const Option& option : produced_[model_making(tensor)]) {
    Sum difference = option.strategies;
    for (const Option& like : produced_[model_making(other)]) {
      if (*like.layout == *option.layout) add_scaled(difference, like.strategies, -1);
    }
    program_.require(difference, 0, 0);
  }
}

std::optional<Sum> Formulation::seconds(Routes& routes, Deadline deadline) const {
  Sum seconds;
  std::vector<double> times(uses_.size());
  for (int at = 0; at < std::ssize(uses_); ++at)
    times[model_of(at)] += graph_.times(graph_.operations[at]);
  for (std::size_t at = 0; at < uses_.size(); ++at) {
    for (std::size_t strategy = 0; strategy < uses_[at].size(); ++strategy)
      seconds.push_back(
          {uses_[at][strategy], graph_.operations[at].strategies[strategy].seconds * times[at]});
  }
  for (const auto& [key, edge] : edges_) {
    for (const Moved& moved : edge.moves) {
      if (Deadline::clock::now() > deadline) return std::nullopt;
      const double once =
          seconds_of(routes.between(graph_.tensors[edge.tensor], *moved.from, *moved.to));
      seconds.push_back({moved.variable, once * edge.times});
    }
  }
  return seconds;
}

/// Writes a tensor's size as a sum of increments, each with a binary for "at least this large".
/// Branching on a large increment decides far more than branching on one strategy, because other
/// strategies of the same size can take that one's place.
Sum Formulation::add_size(int tensor, double factor) {
  std::map<double, Sum, std::greater<>> by_size = {{0, {}}};
  for (const Option& option : produced_[model_making(tensor)]) {
    add_scaled(by_size[local_bytes(graph_.tensors[tensor], *option.layout)], option.strategies, 1);
  }
  Sum size;
  for (auto entry = by_size.begin(); entry->first > 0; ++entry) {
    const double step = (entry->first - std::next(entry)->first) * factor;
    const Variable at_least = program_.add_binary(step);
    Sum& definition = entry->second;
    if (!size.empty()) definition.push_back({size.back().variable});
    definition.push_back({at_least, -1});
    program_.require(definition, 0, 0);
    size.push_back({at_least, step});
  }
  return size;
}

Variable Formulation::add_peak_memory(double bytes) {
  // Each level is the one before plus what changed, which keeps the rows short.
  std::vector<Sum> changes(uses_.size() + 1);
  const std::vector<Lifetime> lives = lifetimes_in(graph_);
  std::map<int, double> copies_alike;
  for (int tensor = 0; tensor < std::ssize(lives); ++tensor)
    copies_alike[model_making(tensor)] += lives[tensor].copies;
  std::map<int, Sum> sizes;  // Of all the tensors that are alike.
  for (int tensor = 0; tensor < std::ssize(lives); ++tensor) {
    const Lifetime& life = lives[tensor];
    if (life.first > life.last || life.copies == 0) continue;
    const int model = model_making(tensor);
    if (!sizes.contains(model)) sizes[model] = add_size(tensor, copies_alike[model] / bytes);
    add_scaled(changes[life.first], sizes[model], life.copies / copies_alike[model]);
    add_scaled(changes[life.last + 1], sizes[model], -life.copies / copies_alike[model]);
  }
  std::vector<Sum> copies(uses_.size());
  for (const auto& [key, edge] : edges_) {
    Sum copy;
    for (const Moved& moved : edge.moves) {
      if (*moved.from != *moved.to)
        copy.push_back(
            {moved.variable, local_bytes(graph_.tensors[edge.tensor], *moved.to) / bytes});
    }
    if (edge.operations.size() > 1) {
      const Variable shared = program_.add_continuous();
      copy.push_back({shared, -1});
      program_.require(std::exchange(copy, {{shared}}), 0, 0);
    }
    for (const int operation : edge.operations) add_scaled(copies[operation], copy, 1);
  }

  const Variable peak = program_.add_continuous();
  for (std::size_t operation = 0; operation < uses_.size(); ++operation) {
    const Variable alive = program_.add_continuous();
    changes[operation].push_back({alive, -1});
    changes[operation + 1].push_back({alive, 1});
    program_.require(changes[operation], 0, 0);
    copies[operation].insert(copies[operation].end(), {{alive, 1}, {peak, -1}});
    program_.require(copies[operation], -IntegerProgram::kUnbounded, 0);
  }
  return peak;
}

void Formulation::require_at_most(Variable variable, double most) {
  program_.require({{variable}}, 0, most);
}

Choice Formulation::choice_in(const std::vector<double>& values) const {
  Choice choice;
  for (int operation = 0; operation < std::ssize(uses_); ++operation) {
    const std::vector<Variable>& uses = uses_[model_of(operation)];
    const auto chosen = std::ranges::max_element(uses, {}, [&](Variable v) { return values[v]; });
    choice.push_back(static_cast<int>(chosen - uses.begin()));
  }
  return choice;
}

}  // namespace ringlet::planner
