// The ways to run an operation on a mesh.
#pragma once

#include <map>

#include "sharding/planner/graph.hpp"

namespace ringlet::planner {

inline constexpr std::size_t kMostStrategies = 4096;

/// An operation in terms of indices, which run along its operands' dimensions.
struct Equation {
  struct Index {
    std::size_t length = 1;
    bool whole = false;   ///< It cannot be split.
    bool evenly = false;  ///< It can only be split into equal parts.
  };
  /// Whether partial sums may pass: through all the arguments at once as in an addition, or through
  /// any one as in a product.
  enum Linearity { nonlinear, in_all, in_each };

  std::vector<Index> indices;
  /// The index of each dimension, for the arguments and then the output.
  std::vector<std::vector<int>> operands;
  Linearity linearity = nonlinear;
  double flops = 0;
  bool touches_memory = true;
};

/// The arguments' tensors and then the output's.
using Operands = std::vector<const Tensor*>;

/// Reads text such as "bi,io->bo". The letters in `whole` cannot be split, nor can a dimension "_".
/// A letter in `lengths` may differ in length among the operands, and its number of parts must
/// divide the length given there.
Equation parse_equation(std::string_view text, std::string_view whole, const Operands& operands,
                        const std::map<char, std::size_t>& lengths = {});
Equation reshape_equation(const TensorShape& from, const TensorShape& to);
/// An equation whose operands all share one layout, which may be any without partial axes.
Equation identity_equation(const TensorShape& shape, std::size_t operands);

/// Each mesh axis splits one index or none, or carries a partial sum.
std::vector<Strategy> strategies_for(const Equation& equation, const Operands& operands,
                                     const Graph& graph);
/// The longer of the time for the arithmetic, and that to read and write the local operands.
double roofline(double flops, const Strategy& strategy, const Operands& operands,
                const Device& device);

}  // namespace ringlet::planner
