// A graph as an integer program. Its main variables are:
//
//   uses[op, strategy]        binary: the operation runs by that strategy
//   moves[op, arg, from, to]  at least 0: the argument is made in layout `from` and needed in `to`
//
//   minimise  sum(uses * compute seconds) + sum(moves * reshard seconds),
//             with each term multiplied by how often it runs
//
//   1. sum over strategies of uses[op, strategy] = 1
//   2. sum over from of moves[op, arg, from, to] = sum of uses[op, strategies that need `to` there]
//   3. sum over to of moves[op, arg, from, to] = sum of uses[producer, strategies that make `from`]
//   4. for tied tensors and each layout, the sums of the `uses` that make that layout are equal
//   5. alive[op] = alive[previous op] + bytes of the tensors that begin - bytes of those that ended
//      alive[op] + sum over from != to of moves[op, arg, from, to] * bytes of `to` <= memory_bytes
//
// Inputs and parameters are made by operations that have a strategy for each layout. A pin leaves
// such an operation one strategy. A move that would begin a partial sum has no variable.
//
// Rows 2 and 3 make `moves` integral once `uses` is, so CBC never branches on `moves`. Because
// `moves` is indexed by layouts, strategies that share a layout share its variables. Rows 5 are
// added only if the quickest plan without them does not fit. They bring further binaries for the
// tensors' sizes: see add_size().
#pragma once

#include "sharding/planner/evaluate.hpp"
#include "sharding/planner/integer_program.hpp"

namespace ringlet::planner {

class Formulation {
 public:
  /// Refuses a graph that would make too large a program.
  explicit Formulation(const Graph& graph);

  const IntegerProgram& program() const { return program_; }
  /// The objective: the time of a step. Empty if the deadline passes before all moves are priced.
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
  /// `variable` is 1 if an argument's producer makes it in layout `from`, and the operation needs
  /// it in layout `to`.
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

  /// The operation whose variables `operation` uses: the one that it is `like`, or else itself.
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
  /// The possible output layouts of each operation.
  std::vector<std::vector<Option>> produced_;
  /// By the producer, the operation and its argument.
  std::map<std::tuple<int, int, std::size_t>, Edge> edges_;
  std::size_t moves_ = 0;
};

}  // namespace ringlet::planner
