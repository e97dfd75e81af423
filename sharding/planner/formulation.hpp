// A graph as an integer program. docs/planner.md has it in symbols.
#pragma once

#include "sharding/planner/evaluate.hpp"
#include "sharding/planner/integer_program.hpp"

namespace ringlet::planner {

class Formulation {
 public:
  /// Refuses a graph that would make too large a program.
  explicit Formulation(const Graph& graph);

  const IntegerProgram& program() const { return program_; }
  /// The time of a step. Nothing if the deadline passes before all the moves have their prices.
  std::optional<Sum> seconds(Routes& routes, Deadline deadline) const;
  /// Adds a variable that no operation's memory exceeds, in units of `bytes`.
  Variable add_peak_memory(double bytes);
  void require_at_most(Variable variable, double most);

  Choice choice_in(const std::vector<double>& values) const;

 private:
  /// The strategies that have one layout for some operand, as the sum of their variables.
  struct Option {
    const Sharding* layout;
    Sum strategies;
  };
  /// It is 1 if an argument's producer gives it `from`, and the operation needs `to`.
  struct Moved {
    Variable variable;
    const Sharding* from;
    const Sharding* to;
  };
  /// An argument's moves. Operations that are alike share them if their producers are alike too.
  struct Edge {
    int tensor;
    std::vector<Moved> moves = {};
    double times = 0;
    std::vector<int> operations = {};
  };

  /// The operation whose variables this one has.
  int model_of(int operation) const {
    return graph_.operations[operation].like.value_or(operation);
  }
  int model_making(int tensor) const { return model_of(graph_.tensors[tensor].producer); }
  /// `argument` is empty for the output.
  std::vector<Option> options_of(int operation, std::optional<std::size_t> argument) const;
  Edge connect(int tensor, const std::vector<Option>& needed);
  void tie(int tensor, int other);
  Sum add_size(int tensor, double factor);

  const Graph& graph_;
  IntegerProgram program_;
  /// uses_[operation][strategy] is 1 for the strategy that is chosen.
  std::vector<std::vector<Variable>> uses_;
  /// By the operation that makes them.
  std::vector<std::vector<Option>> produced_;
  /// By the producer, the operation and its argument.
  std::map<std::tuple<int, int, std::size_t>, Edge> edges_;
  std::size_t moves_ = 0;
};

}  // namespace ringlet::planner
