#include "sharding/planner/integer_program.hpp"

#include <CbcHeuristicDiveCoefficient.hpp>
#include <CbcModel.hpp>
#include <CoinError.hpp>
#include <OsiClpSolverInterface.hpp>

#include <algorithm>
#include <cmath>

#include "base/error.hpp"

namespace ringlet::planner {
namespace {

/// CBC branches first on the lowest priority number, and chooses for itself among weights that are
/// about equal.
int priority_of(double weight) {
  constexpr int kLast = 1000;
  return weight > 0 ? kLast / 2 - static_cast<int>(2 * std::log2(weight)) : kLast;
}

}  // namespace

Variable IntegerProgram::add_binary(double weight) {
  weights_.push_back(weight);
  return binaries_.emplace_back(variables_++);
}

Variable IntegerProgram::add_continuous() { return variables_++; }

void IntegerProgram::require(const Sum& sum, double least, double most) {
  for (const Term& term : sum) {
    rows_.push_back(static_cast<int>(least_.size()));
    columns_.push_back(term.variable);
    factors_.push_back(term.factor);
  }
  least_.push_back(least);
  most_.push_back(most);
}

IntegerProgram::Outcome IntegerProgram::minimise(const Sum& objective, Deadline deadline) const
    try {
  const auto seconds_left = [&] {
    return std::chrono::duration<double>(deadline - Deadline::clock::now()).count();
  };
  if (seconds_left() <= 0) return {};

  // The solver's tolerances are absolute, so the costs are scaled to lie well above them.
  constexpr double kLargestCost = 1e7;
  std::vector<double> costs(variables_);
  for (const Term& term : objective) costs[term.variable] += term.factor;
  const double largest = std::ranges::max(costs);
  const double unit = largest > 0 ? largest / kLargestCost : 1;
  for (double& cost : costs) cost /= unit;

  // This constructor adds up the factors that a variable has in one row.
  CoinPackedMatrix matrix(true, rows_.data(), columns_.data(), factors_.data(),
                          static_cast<int>(factors_.size()));
  matrix.setDimensions(static_cast<int>(least_.size()), variables_);
  OsiClpSolverInterface relaxation;
  relaxation.messageHandler()->setLogLevel(0);
  relaxation.loadProblem(matrix, nullptr, nullptr, costs.data(), least_.data(), most_.data());
  for (const Variable binary : binaries_) {
    relaxation.setInteger(binary);
    relaxation.setColUpper(binary, 1);
  }
  ClpSolve method;
  method.setSolveType(ClpSolve::useDual);
  method.setSpecialOption(2, 1);  // No handler for Ctrl-C.
  relaxation.setSolveOptions(method);
  relaxation.getModelPtr()->setMaximumWallSeconds(seconds_left());
  relaxation.initialSolve();
  if (!relaxation.isProvenOptimal()) return {{}, relaxation.isProvenPrimalInfeasible()};
  // The search would take a relaxation that was cut short for an infeasible one.
  relaxation.getModelPtr()->setMaximumWallSeconds(-1);

  CbcModel search(relaxation);
  search.setLogLevel(0);
  search.setUseElapsedTime(true);
  search.setMaximumSeconds(std::max(seconds_left(), 1e-3));
  // Strong branching solves whole relaxations, and the weights choose branches just as well.
  search.setNumberStrong(0);
  search.setNumberBeforeTrust(0);
  std::vector<int> priorities(weights_.size());
  std::ranges::transform(weights_, priorities.begin(), priority_of);
  search.findIntegers(true);
  search.passInPriorities(priorities.data(), false);
  // One dive, so that there is an early solution for the time limit to fall back on.
  CbcHeuristicDiveCoefficient dive(search);
  dive.setWhereFrom(1);
  search.addHeuristic(&dive);
  search.branchAndBound();

  Outcome outcome{
      .values = {},
      .proven = search.status() == 0,
      .bound = std::max(search.getBestPossibleObjValue(), relaxation.getObjValue()) * unit};
  if (const double* best = search.bestSolution()) outcome.values.assign(best, best + variables_);
  return outcome;
} catch (const CoinError& error) {
  fail(ErrorCode::system, "CBC failed in {}: {}", error.methodName(), error.message());
}

}  // namespace ringlet::planner
