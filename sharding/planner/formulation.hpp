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
    int operation;
    Argument argument;
    const Sharding* from;
    const Sharding* to;
  };

  /// `argument` is empty for the output.
  std::vector<Option> options_of(int operation, std::optional<std::size_t> argument) const;
  void connect(int operation, const Argument& argument, const std::vector<Option>& needed);
  void tie(int tensor, int other);
  Sum add_size(std::size_t tensor, double factor);

  const Graph& graph_;
  IntegerProgram program_;
  /// uses_[operation][strategy] is 1 for the strategy that is chosen.
  std::vector<std::vector<Variable>> uses_;
  /// By tensor.
  std::vector<std::vector<Option>> produced_;
  std::vector<Moved> moved_;
};

}  // namespace ringlet::planner
