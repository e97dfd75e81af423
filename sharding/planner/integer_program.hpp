// A mixed integer linear program. This is all that the planner knows of CBC.
#pragma once

#include <chrono>
#include <limits>
#include <vector>

namespace ringlet::planner {

using Deadline = std::chrono::steady_clock::time_point;
using Variable = int;

struct Term {
  Variable variable;
  double factor = 1;
};
using Sum = std::vector<Term>;

class IntegerProgram {
 public:
  static constexpr double kUnbounded = std::numeric_limits<double>::max();

  struct Outcome {
    std::vector<double> values;  ///< Empty if no solution was found.
    bool proven = false;         ///< The solution is optimal, or none exists.
    double bound = 0;            ///< A lower bound on the objective.
  };

  /// The search branches first on the binaries with the most weight.
  Variable add_binary(double weight = 0);
  /// Adds a variable that is at least 0.
  Variable add_continuous();
  void require(const Sum& sum, double least, double most);
  /// The objective's factors must not be negative.
  Outcome minimise(const Sum& objective, Deadline deadline) const;

 private:
  int variables_ = 0;
  std::vector<Variable> binaries_;
  std::vector<double> weights_;
  // The constraints' factors, as a sparse matrix.
  std::vector<int> rows_;
  std::vector<Variable> columns_;
  std::vector<double> factors_;
  std::vector<double> least_;
  std::vector<double> most_;
};

}  // namespace ringlet::planner
