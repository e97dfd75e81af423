#include "sharding/planner/operation_file.hpp"

namespace ringlet::planner {
namespace {

constexpr double kMostFlops = 1e30;

/// Null, an axis, or a flat list of axes.
MeshAxes read_axes(const Json& entry) {
  if (entry.is_null()) return {};
  MeshAxes axes;
  for (const Json& axis :
       entry.is_list() ? entry.items(0, sharding::kMostAxes) : std::vector{entry}) {
    if (axis.is_list()) axis.refuse("a list of axes cannot hold another list");
    axes.push_back(axis.is_text()
                       ? MeshAxis(axis.text())
                       : MeshAxis(static_cast<int>(axis.integer(0, sharding::kMostAxes))));
  }
  return axes;
}

std::string read_whole(const Json& operation) {
  const std::optional<Json> whole = operation.find("whole");
  if (!whole) return {};
  if (whole->is_text()) return whole->text();
  std::string letters;
  for (const Json& letter : whole->items(0, sharding::kMostAxes)) letters += letter.text();
  return letters;
}

Equation read_equation(const Json& operation, bool einsum, const Operands& operands) {
  operation.allow({"kind", "inputs", "output", "equation", "whole", "linear", "flops", "lengths",
                   "times", "fetches"});
  const std::string text = operation["equation"].text();
  const std::string whole = read_whole(operation);
  std::map<char, std::size_t> lengths;
  if (const auto given = operation.find("lengths")) {
    for (const auto& [letter, length] : given->fields(64)) {
      if (letter.size() != 1) length.refuse("expected one letter as its name");
      lengths[letter[0]] = length.integer(1, sharding::kMostElements);
    }
  }
  Equation equation = blaming(operation["equation"],
                              [&] { return parse_equation(text, whole, operands, lengths); });
  if (const auto linear = operation.find("linear"); linear && linear->boolean()) {
    equation.linearity = einsum ? Equation::in_each : Equation::in_all;
  }
  if (const auto flops = operation.find("flops")) {
    equation.flops = flops->number(0, kMostFlops);
  } else if (einsum) {
    // A multiplication for each further argument, and an addition.
    equation.flops = static_cast<double>(operands.size() - 1);
    for (const Equation::Index& index : equation.indices) equation.flops *= index.length;
    if (equation.flops > kMostFlops) operation.refuse("it is past the limit of 1e30 flops");
  }
  return equation;
}

Strategy read_listed(const Json& listed, const Operands& operands, const Graph& graph) {
  listed.allow({"inputs", "output", "flops", "seconds"});
  Strategy strategy{{}, read_layout(listed["output"], *operands.back(), graph.mesh)};
  for (const Json& layout : listed["inputs"].items(operands.size() - 1, operands.size() - 1)) {
    const Tensor& tensor = *operands[strategy.arguments.size()];
    strategy.arguments.push_back(read_layout(layout, tensor, graph.mesh));
  }
  const auto flops = listed.find("flops");
  const auto seconds = listed.find("seconds");
  if (flops && seconds) listed.refuse("give \"flops\" or \"seconds\", not both");
  strategy.seconds = seconds ? seconds->number(0, 1e9)
                             : roofline(flops ? flops->number(0, kMostFlops) : 0, strategy,
                                        operands, graph.device);
  return strategy;
}

}  // namespace

Sharding read_layout(const Json& layout, const Tensor& tensor, const Mesh& mesh) {
  MeshAxes partial;
  if (!layout.is_list()) {
    if (layout.is_text() || layout.is_null())
      layout.refuse("expected a list such as [\"x\", null]");
    layout.allow({"spec", "partial"});
    if (const auto axes = layout.find("partial")) partial = read_axes(*axes);
  }
  PartitionSpec spec;
  for (const Json& entry :
       (layout.is_list() ? layout : layout["spec"]).items(0, sharding::kMostAxes)) {
    spec.push_back(read_axes(entry));
  }
  return blaming(layout, [&] {
    const Sharding result(mesh, spec, partial);
    sharding::check_shape(result, tensor.shape);
    return sharding::simplified(result);
  });
}

std::vector<Strategy> read_strategies(const Json& operation, std::string_view kind,
                                      const Operands& operands, const Graph& graph) {
  if (kind == "custom") {
    operation.allow({"kind", "inputs", "output", "strategies"});
    std::vector<Strategy> strategies;
    for (const Json& listed : operation["strategies"].items(1, kMostStrategies)) {
      strategies.push_back(read_listed(listed, operands, graph));
    }
    return strategies;
  }
  Equation equation;
  if (kind == "reshape") {
    operation.allow({"kind", "inputs", "output"});
    if (operands.size() != 2) operation["inputs"].refuse("a reshape has one input");
    equation = blaming(operation,
                       [&] { return reshape_equation(operands[0]->shape, operands[1]->shape); });
  } else {
    equation = read_equation(operation, kind == "einsum", operands);
  }
  return blaming(operation, [&] { return strategies_for(equation, operands, graph); });
}

}  // namespace ringlet::planner
