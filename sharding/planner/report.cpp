#include "sharding/planner/report.hpp"

#include <algorithm>

#include "base/display.hpp"
#include "base/json.hpp"
#include "sharding/planner/memory.hpp"

namespace ringlet::planner {
namespace {

/// An argument that has to be moved.
struct ReportedEdge {
  const Operation& operation;
  std::size_t argument;
  const Sharding& from;
  const std::vector<Move>& moves;
  const std::string& tensor;
  const std::string& result;  ///< The name of the operation's output.
  int times;
};

std::vector<ReportedEdge> edges_of(const Graph& graph, const Solution& solution) {
  std::vector<ReportedEdge> edges;
  for (std::size_t at = 0; at < graph.operations.size(); ++at) {
    const Operation& operation = graph.operations[at];
    for (std::size_t i = 0; i < operation.arguments.size(); ++i) {
      const std::vector<Move>& moves = solution.evaluation.moves[at][i];
      const Argument& argument = operation.arguments[i];
      if (moves.empty() || argument.times == 0) continue;
      edges.push_back({operation, i, layout_of(graph, solution.choice, argument.tensor), moves,
                       graph.tensors[argument.tensor].name, graph.tensors[operation.output].name,
                       argument.times});
    }
  }
  return edges;
}

/// The file's tensors, in the order in which they are made.
std::vector<int> reported_tensors(const Graph& graph) {
  std::vector<int> numbers;
  for (const Operation& operation : graph.operations) {
    if (!graph.tensors[operation.output].unsettled) numbers.push_back(operation.output);
  }
  return numbers;
}

/// The time of the operation that computes `tensor`, over all its rounds.
double compute_seconds_of(const Graph& graph, const Solution& solution, const Tensor& tensor) {
  const int at = tensor.producer - (graph.operations[tensor.producer].kind == "settle" ? 1 : 0);
  const Operation& operation = graph.operations[at];
  return operation.strategies[solution.choice[at]].seconds * graph.times(operation);
}

const std::string& peak_name(const Graph& graph, const Solution& solution) {
  return graph.tensors[graph.operations[solution.evaluation.peak_operation].output].name;
}

std::string time_text(double seconds) { return seconds == 0 ? "-" : format_seconds(seconds); }

std::string size_text(double bytes) {
  for (const char* unit : {"B", "KiB", "MiB", "GiB"}) {
    if (bytes < 1024) return fmt::format("{:.4g} {}", bytes, unit);
    bytes /= 1024;
  }
  return fmt::format("{:.4g} TiB", bytes);
}

std::string counted(int count, const std::string& text) {
  return count == 1 ? text : fmt::format("{} x {}", count, text);
}

std::string aligned(const std::vector<std::vector<std::string>>& rows) {
  std::vector<std::size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) {
      text += fmt::format("{:{}}  ", printable(row[i]), widths[i]);
    }
    text += printable(row.back()) + "\n";
  }
  return text;
}

std::string axes_json(const Mesh& mesh, const Axes& axes) {
  std::vector<std::string> names;
  for (const int axis : axes) names.push_back(json_text(mesh.axis_names()[axis]));
  return fmt::format("[{}]", fmt::join(names, ", "));
}

/// The fields of an object. The spec is as a graph file takes it.
std::string layout_json(const Sharding& layout) {
  std::vector<std::string> entries;
  for (const Axes& axes : layout.spec()) {
    entries.push_back(axes.empty()       ? "null"
                      : axes.size() == 1 ? json_text(layout.mesh().axis_names()[axes.front()])
                                         : axes_json(layout.mesh(), axes));
  }
  return fmt::format(R"("spec": [{}], "partial": {}, "hlo": "{}")", fmt::join(entries, ", "),
                     axes_json(layout.mesh(), layout.partial()), layout.hlo());
}

std::string edge_json(const ReportedEdge& edge) {
  std::vector<std::string> moves;
  for (const Move& move : edge.moves) {
    moves.push_back(fmt::format(R"({{"kind": "{}", "axes": {}, "seconds": {}}})",
                                name_of(move.kind), axes_json(edge.from.mesh(), move.axes),
                                move.seconds));
  }
  const std::string argument =
      edge.operation.kind == "settle" ? "null" : std::to_string(edge.argument);
  return fmt::format(R"({{"tensor": {}, "operation": {}, "argument": {}, "from": {{{}}}, )"
                     R"("to": {{{}}}, "times": {}, "moves": [{}]}})",
                     json_text(edge.tensor), json_text(edge.result), argument,
                     layout_json(edge.from), layout_json(edge.moves.back().result), edge.times,
                     fmt::join(moves, ", "));
}

}  // namespace

std::string table_of(const Graph& graph, const Solution& solution) {
  if (!solution.has_plan()) {
    return fmt::format("{}: {}\n",
                       solution.status == Solution::infeasible ? "Infeasible" : "Unknown",
                       printable(solution.reason));
  }
  const Evaluation& cost = solution.evaluation;
  const std::vector<Lifetime> lives = lifetimes_in(graph);
  std::vector<std::vector<std::string>> tensors = {{"TENSOR", "SPEC", "MEMORY", "COMPUTE", "XLA"}};
  for (const int number : reported_tensors(graph)) {
    const Tensor& tensor = graph.tensors[number];
    const Sharding& layout = layout_of(graph, solution.choice, number);
    tensors.push_back({tensor.name, layout.text(),
                       counted(lives[number].copies, size_text(local_bytes(tensor, layout))),
                       time_text(compute_seconds_of(graph, solution, tensor)), layout.hlo()});
  }

  std::vector<std::vector<std::string>> edges = {{"EDGE", "FROM", "TO", "TIME", "MOVES"}};
  for (const ReportedEdge& edge : edges_of(graph, solution)) {
    std::vector<std::string> moves;
    for (const Move& move : edge.moves) {
      moves.emplace_back(name_of(move.kind));
      if (!move.axes.empty())
        moves.back() += "(" + sharding::axes_label(graph.mesh, move.axes) + ")";
    }
    const bool settles = edge.operation.kind == "settle";
    edges.push_back({settles ? edge.tensor + " as made" : edge.tensor + " -> " + edge.result,
                     edge.from.text(), edge.moves.back().result.text(),
                     counted(edge.times, time_text(seconds_of(edge.moves))),
                     fmt::format("{}", fmt::join(moves, ", "))});
  }

  std::vector<std::vector<std::string>> parts = {{"PART", "TIME"},
                                                 {"compute", time_text(cost.compute_seconds)}};
  for (const auto& [kind, seconds] : cost.move_seconds) {
    parts.push_back({std::string(name_of(kind)), time_text(seconds)});
  }
  parts.push_back({"total", time_text(cost.seconds)});

  const std::optional<double>& limit = graph.device.memory_bytes;
  return fmt::format(
      "{}\n{}\n{}\nPeak memory: {}{}, while making \"{}\".\n{}. All times are predictions.\n",
      aligned(tensors), edges.size() > 1 ? aligned(edges) : "Nothing is moved.\n", aligned(parts),
      size_text(cost.peak_bytes), limit ? " of " + size_text(*limit) : "",
      printable(peak_name(graph, solution)),
      solution.status == Solution::optimal
          ? "Optimal"
          : fmt::format("Within {:.2g}% of optimal at the time limit", solution.gap * 100));
}

std::string json_of(const Graph& graph, const Solution& solution) {
  constexpr std::array kStatuses = {"optimal", "within_gap", "infeasible", "unknown"};
  std::vector<std::string> fields = {R"("version": 1)",
                                     fmt::format(R"("status": "{}")", kStatuses[solution.status])};
  const auto finish = [&] { return fmt::format("{{\n  {}\n}}\n", fmt::join(fields, ",\n  ")); };
  if (!solution.has_plan()) {
    fields.push_back(R"("reason": )" + json_text(solution.reason));
    return finish();
  }
  const Evaluation& cost = solution.evaluation;
  fields.push_back(fmt::format(R"("gap": {})", solution.gap));

  std::string parts;
  for (const auto& [kind, seconds] : cost.move_seconds) {
    parts += fmt::format(R"(, "{}": {})", name_of(kind), seconds);
  }
  fields.push_back(fmt::format(R"("seconds": {{"total": {}, "compute": {}{}}})", cost.seconds,
                               cost.compute_seconds, parts));
  const std::optional<double>& limit = graph.device.memory_bytes;
  fields.push_back(fmt::format(R"("memory": {{"peak_bytes": {:.0f}, "limit_bytes": {}, "at": {}}})",
                               cost.peak_bytes, limit ? fmt::format("{:.0f}", *limit) : "null",
                               json_text(peak_name(graph, solution))));

  const std::vector<Lifetime> lives = lifetimes_in(graph);
  std::vector<std::string> lines;
  for (const int number : reported_tensors(graph)) {
    const Tensor& tensor = graph.tensors[number];
    const Sharding& layout = layout_of(graph, solution.choice, number);
    lines.push_back(
        fmt::format(R"({}: {{{}, "bytes": {:.0f}, "copies": {}, "compute_seconds": {}}})",
                    json_text(tensor.name), layout_json(layout), local_bytes(tensor, layout),
                    lives[number].copies, compute_seconds_of(graph, solution, tensor)));
  }
  fields.push_back(fmt::format("\"tensors\": {{\n    {}\n  }}", fmt::join(lines, ",\n    ")));
  lines.clear();
  for (const ReportedEdge& edge : edges_of(graph, solution)) lines.push_back(edge_json(edge));
  fields.push_back(fmt::format("\"edges\": [\n    {}\n  ]", fmt::join(lines, ",\n    ")));
  return finish();
}

}  // namespace ringlet::planner
