#include "sharding/planner/strategies.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>

namespace ringlet::planner {
namespace {

/// The letters of each argument and then of the output.
std::vector<std::string> terms_of(std::string_view text, std::size_t operands) {
  std::vector<std::string> terms(1);
  bool past_arrow = false;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (std::isalpha(static_cast<unsigned char>(text[at])) != 0 || text[at] == '_') {
      terms.back() += text[at];
    } else if (!past_arrow && (text[at] == ',' || text.substr(at, 2) == "->")) {
      terms.emplace_back();
      past_arrow = text[at] == '-';
      at += past_arrow ? 1 : 0;
    } else if (text[at] != ' ') {
      reject("character {} is out of place; an equation looks like \"bi,io->bo\"", at + 1);
    }
  }
  if (!past_arrow) reject("the equation has no \"->\"");
  if (operands == 1 && terms.size() == 2 && terms[0].empty()) terms.erase(terms.begin());
  return terms;
}

/// What a mesh axis does in a strategy.
struct AxisUse {
  std::optional<int> splits = {};         ///< An index.
  std::vector<std::size_t> partial = {};  ///< Operands.
};

std::vector<AxisUse> axis_uses(const Equation& equation) {
  const std::size_t output = equation.operands.size() - 1;
  std::vector<AxisUse> uses(1);
  for (int index = 0; index < std::ssize(equation.indices); ++index) {
    if (equation.indices[index].whole || equation.indices[index].length == 1) continue;
    uses.push_back({index});
    if (std::ranges::count(equation.operands[output], index) == 0) uses.back().partial = {output};
  }
  if (equation.linearity == Equation::in_all) {
    uses.emplace_back().partial.resize(output + 1);
    std::iota(uses.back().partial.begin(), uses.back().partial.end(), 0);
  }
  for (std::size_t one = 0; equation.linearity == Equation::in_each && one < output; ++one) {
    uses.push_back({{}, {one, output}});
  }
  return uses;
}

}  // namespace

Equation parse_equation(std::string_view text, std::string_view whole, const Operands& operands,
                        const std::map<char, std::size_t>& lengths) {
  const std::vector<std::string> terms = terms_of(text, operands.size());
  if (terms.size() != operands.size()) {
    reject("the equation has {} inputs, but the operation has {}", terms.size() - 1,
           operands.size() - 1);
  }
  Equation equation;
  std::string letters;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    const Tensor& tensor = *operands[i];
    if (terms[i].size() != tensor.shape.size()) {
      reject("\"{}\" has {} dimensions, but the equation gives it {} letters", tensor.name,
             tensor.shape.size(), terms[i].size());
    }
    equation.operands.emplace_back();
    for (std::size_t d = 0; d < tensor.shape.size(); ++d) {
      const char letter = terms[i][d];
      if (letter == '_') {
        equation.operands.back().push_back(static_cast<int>(letters.size()));
        letters += letter;
        equation.indices.push_back({.whole = true});
        continue;
      }
      if (terms[i].find(letter) != d) reject("\"{}\" has the letter {} twice", tensor.name, letter);
      const bool is_given = lengths.contains(letter);
      if (letters.find(letter) == letters.npos) {
        letters += letter;
        equation.indices.push_back({is_given ? lengths.at(letter) : tensor.shape[d],
                                    whole.find(letter) != whole.npos, is_given});
      }
      const int index = equation.operands.back().emplace_back(letters.find(letter));
      const std::size_t length = equation.indices[index].length;
      if (is_given ? tensor.shape[d] % length != 0 : tensor.shape[d] != length) {
        reject("the letter {} is {} long in \"{}\", but {} before", letter, tensor.shape[d],
               tensor.name, equation.indices[index].length);
      }
    }
  }
  if (const std::size_t stray = whole.find_first_not_of(letters); stray != whole.npos) {
    reject("the equation lacks the letter {}, which is to stay whole", whole[stray]);
  }
  return equation;
}

Equation reshape_equation(const TensorShape& from, const TensorShape& to) {
  if (sharding::count_elements(from) != sharding::count_elements(to)) {
    reject("[{}] and [{}] differ in their number of elements", fmt::join(from, ","),
           fmt::join(to, ","));
  }
  // Index 0 is for the dimensions that cannot be split. An input and an output dimension share an
  // index if the dimensions before each have the same product. Equal parts of the two then hold the
  // same elements.
  Equation equation{.indices = {{.whole = true}},
                    .operands = {std::vector<int>(from.size()), std::vector<int>(to.size())},
                    .linearity = Equation::in_all,
                    .touches_memory = false};
  std::size_t before_i = 1;
  for (std::size_t i = 0; i < from.size(); before_i *= from[i++]) {
    std::size_t before_j = 1;
    for (std::size_t j = 0; j < to.size(); before_j *= to[j++]) {
      if (before_i != before_j || from[i] == 1 || to[j] == 1) continue;
      equation.operands[0][i] = equation.operands[1][j] = static_cast<int>(equation.indices.size());
      equation.indices.push_back({std::gcd(from[i], to[j]), false, from[i] != to[j]});
    }
  }
  return equation;
}

Equation identity_equation(const TensorShape& shape, std::size_t operands) {
  Equation equation{.indices = {},
                    .operands = {operands, sharding::first_numbers(shape.size())},
                    .touches_memory = false};
  for (const std::size_t length : shape) equation.indices.push_back({length});
  return equation;
}

double roofline(double flops, const Strategy& strategy, const Operands& operands,
                const Device& device) {
  double bytes = local_bytes(*operands.back(), strategy.output);
  for (std::size_t i = 0; i < strategy.arguments.size(); ++i) {
    bytes += local_bytes(*operands[i], strategy.arguments[i]);
  }
  return std::max(flops / device.flops, bytes / device.memory_bandwidth);
}

std::vector<Strategy> strategies_for(const Equation& equation, const Operands& operands,
                                     const Graph& graph) {
  const Mesh& mesh = graph.mesh;
  const std::vector<AxisUse> uses = axis_uses(equation);
  Axes axes = sharding::axes_besides(mesh, {});
  std::erase_if(axes, [&](int axis) { return mesh.shape()[axis] == 1; });
  std::size_t count = 1;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    count *= uses.size();
    if (count > kMostStrategies) {
      reject("with {} choices on each of {} mesh axes, it is past the limit of {} strategies",
             uses.size(), axes.size(), kMostStrategies);
    }
  }

  std::vector<Strategy> strategies;
  for (std::size_t number = 0; number < count; ++number) {
    Splits by_index(equation.indices.size());
    std::vector<Axes> partial(operands.size());
    std::size_t digits = number;
    for (const int axis : axes) {
      const AxisUse& use = uses[std::exchange(digits, digits / uses.size()) % uses.size()];
      if (use.splits) by_index[*use.splits].push_back(axis);
      for (const std::size_t operand : use.partial) partial[operand].push_back(axis);
    }

    double flops = equation.flops;
    bool fits = true;
    for (std::size_t i = 0; i < by_index.size(); ++i) {
      const std::size_t length = equation.indices[i].length;
      const std::size_t tiles = sharding::size_along(mesh, by_index[i]);
      const std::size_t each = (length + tiles - 1) / tiles;
      fits = fits && tiles <= length &&
             (!(equation.indices[i].evenly || graph.splits_evenly) || length % tiles == 0);
      flops *= static_cast<double>(each) / static_cast<double>(length);
    }
    if (!fits) continue;

    std::vector<Sharding> layouts;
    layouts.reserve(operands.size());
    for (std::size_t operand = 0; operand < operands.size(); ++operand) {
      Splits splits;
      for (const int index : equation.operands[operand]) splits.push_back(by_index[index]);
      layouts.push_back(sharding::make_sharding(mesh, splits, partial[operand]));
    }
    Strategy strategy{{layouts.begin(), layouts.end() - 1}, layouts.back()};
    if (equation.touches_memory)
      strategy.seconds = roofline(flops, strategy, operands, graph.device);
    strategies.push_back(std::move(strategy));
  }
  return strategies;
}

}  // namespace ringlet::planner
