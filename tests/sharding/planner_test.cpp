// The planner's choices.
#include <fmt/format.h>

#include "sharding/planner/graph_file.hpp"
#include "sharding/planner/memory.hpp"
#include "sharding/planner/report.hpp"
#include "tests/sharding/random_layouts.hpp"
#include "tests/sharding/refusals.hpp"

namespace ringlet::planner {
namespace {

using namespace std::chrono_literals;
using test::below;

/// JSON, with ' for its quotes.
Graph graph_of(const std::string& mesh, const std::string& tensors, const std::string& operations,
               const std::string& ties = "") {
  std::string text = fmt::format(
      "{{'version': 1, 'mesh': {}, 'device': {{'flops': 1e11, 'memory_bandwidth': 1e11}}, "
      "'tensors': {{{}}}, 'ops': [{}], 'same_layout': [{}]}}",
      mesh, tensors, operations, ties);
  std::ranges::replace(text, '\'', '"');
  return read_graph(Json::parse(text, "graph.json"));
}

const std::string kLine = "{'axes': ['x'], 'shape': [4]}";

std::string tensor(const std::string& name, const TensorShape& shape,
                   const std::string& more = "") {
  return fmt::format("'{}': {{'shape': [{}], 'dtype': 'f32'{}}}", name, fmt::join(shape, ","),
                     more);
}

std::string operation(const char* kind, const std::string& equation, const std::string& inputs,
                      const std::string& output, const std::string& more = "") {
  return fmt::format("{{'kind': '{}', 'equation': '{}', 'inputs': [{}], 'output': '{}'{}}}", kind,
                     equation, inputs, output, more);
}

std::string listed(const std::vector<std::string>& items) {
  return fmt::format("{}", fmt::join(items, ", "));
}

Solution solved(const Graph& graph, std::chrono::milliseconds limit = 60s) {
  return solve(graph, Cluster(graph.blueprint), limit);
}

int number_of(const Graph& graph, std::string_view name) {
  return std::ranges::find(graph.tensors, name, &Tensor::name) - graph.tensors.begin();
}

std::string specs_of(const Graph& graph, const std::vector<std::string>& names) {
  const Solution solution = solved(graph);
  if (solution.status != Solution::optimal) return solution.reason;
  std::string specs;
  for (const auto& name : names)
    specs += layout_of(graph, solution.choice, number_of(graph, name)).text();
  return specs;
}

/// Two layers, forward and backward. The input and output are split along the batch.
Graph mlp(std::size_t batch, std::size_t width, std::size_t hidden) {
  const std::string by_batch = ", 'spec': ['x', null]";
  return graph_of(kLine,
                  listed({tensor("x", {batch, width}, ", 'role': 'input'" + by_batch),
                          tensor("w1", {width, hidden}, ", 'role': 'parameter'"),
                          tensor("w2", {hidden, width}, ", 'role': 'parameter'"),
                          tensor("h", {batch, hidden}), tensor("a", {batch, hidden}),
                          tensor("y", {batch, width}), tensor("dy", {batch, width}),
                          tensor("da", {batch, hidden}), tensor("dh", {batch, hidden}),
                          tensor("dx", {batch, width}, ", 'role': 'output'" + by_batch),
                          tensor("dw1", {width, hidden}, ", 'role': 'output'"),
                          tensor("dw2", {hidden, width}, ", 'role': 'output'")}),
                  listed({operation("einsum", "bi,ih->bh", "'x', 'w1'", "h"),
                          operation("map", "bh->bh", "'h'", "a"),
                          operation("einsum", "bh,ho->bo", "'a', 'w2'", "y"),
                          operation("map", "bo->bo", "'y'", "dy", ", 'whole': ['o']"),
                          operation("einsum", "bh,bo->ho", "'a', 'dy'", "dw2"),
                          operation("einsum", "bo,ho->bh", "'dy', 'w2'", "da"),
                          operation("map", "bh,bh->bh", "'da', 'h'", "dh"),
                          operation("einsum", "bi,bh->ih", "'x', 'dh'", "dw1"),
                          operation("einsum", "bh,ih->bi", "'dh', 'w1'", "dx")}),
                  "['w1', 'dw1'], ['w2', 'dw2']");
}

TEST(Mlp, WithALargeBatchIsDataParallel) {
  EXPECT_EQ(specs_of(mlp(1 << 16, 512, 512), {"w1", "w2", "dw1", "h"}), "(-, -)(-, -)(-, -)(x, -)");
}

TEST(Mlp, WithLargeWeightsIsSplitByColumnsAndThenByRows) {
  EXPECT_EQ(specs_of(mlp(64, 4096, 16384), {"w1", "w2", "h", "y"}),
            "(-, x)(x, -)(-, x)(-, -) partial(x)");
}

TEST(Mlp, UnderATightBoundShardsItsParametersAndKeepsItsBatchSplit) {
  Graph graph = mlp(1 << 16, 512, 512);
  // What the two weights of 1 MiB save when they are split four ways.
  graph.device.memory_bytes = solved(graph).evaluation.peak_bytes - (3 << 19);
  EXPECT_EQ(specs_of(graph, {"w1", "w2", "dw1", "h"}), "(x, -)(x, -)(x, -)(x, -)");
  EXPECT_LE(solved(graph).evaluation.peak_bytes, *graph.device.memory_bytes);
}

Graph random_graph(std::mt19937& random, bool two_axes) {
  const std::size_t n = std::array{6, 64, 1024}[below(random, 3)];
  const auto pin = [&] {
    return std::array{"", "", ", 'spec': ['x', null]", ", 'spec': [null, 'x']"}[below(random, 4)];
  };
  std::vector<std::string> tensors = {
      tensor("t0", {n, n}, std::string(", 'role': 'input', 'spec': [null, 'x']")),
      tensor("t1", {n, n},
             std::string(", 'role': 'parameter'") + (two_axes ? ", 'spec': ['y', 'x']" : pin()))};
  std::vector<std::string> operations;
  const std::size_t last = two_axes ? 3 : 5;
  const bool tied = !two_axes && below(random, 2) == 0;
  for (std::size_t i = 2; i <= last; ++i) {
    const std::string name = fmt::format("t{}", i);
    const std::string both = fmt::format("'t{}', 't{}'", i - 1, below(random, i));
    const std::string linear = below(random, 3) == 0 ? ", 'linear': true" : "";
    tensors.push_back(tensor(
        name, {n, n}, i < last ? "" : std::string(", 'role': 'output'") + (tied ? "" : pin())));
    operations.push_back(std::array{
        operation("einsum", "ik,kj->ij", both, name, linear),
        operation("einsum", "ki,kj->ij", both, name),
        operation("map", "ij,ji->ij", both, name, linear),
        operation("map", "ij,ij->ij", both, name, ", 'whole': ['j']")}[below(random, 4)]);
  }
  return graph_of(two_axes ? "{'axes': ['x', 'y'], 'shape': [2, 3]}" : kLine, listed(tensors),
                  listed(operations), tied ? "['t1', 't5']" : "");
}

/// The least time for each peak of memory, from every choice that there is.
std::map<double, double> try_everything(const Graph& graph) {
  Routes routes((Cluster(graph.blueprint)));
  std::map<double, double> quickest;
  Choice choice(graph.operations.size());
  for (std::size_t digit = 0; digit < choice.size();) {
    if (const auto cost = evaluate(graph, choice, routes)) {
      double& seconds = quickest.try_emplace(cost->peak_bytes, cost->seconds).first->second;
      seconds = std::min(seconds, cost->seconds);
    }
    for (digit = 0; digit < choice.size(); choice[digit++] = 0) {
      if (++choice[digit] < std::ssize(graph.operations[digit].strategies)) break;
    }
  }
  return quickest;
}

TEST(Planner, EqualsBruteForceOnRandomGraphs) {
  std::mt19937 random(test::knob("TEST_SEED", 1));
  for (std::size_t trial = 0; trial < test::knob("TEST_CALLS", 30); ++trial) {
    SCOPED_TRACE(trial);
    Graph graph = random_graph(random, trial % 2 == 0);
    const std::map<double, double> quickest = try_everything(graph);
    const double least = quickest.begin()->first;
    const double some =
        std::next(quickest.begin(), below(random, (quickest.size() + 2) / 3))->first;
    for (const double limit : {1e30, some, least}) {
      double best = 1e30;
      for (const auto& [peak, seconds] : quickest)
        best = peak <= limit ? std::min(best, seconds) : best;
      graph.device.memory_bytes = limit;
      const Solution solution = solved(graph);
      ASSERT_EQ(solution.status, Solution::optimal) << solution.reason;
      EXPECT_NEAR(solution.evaluation.seconds, best, best * 1e-7);
      EXPECT_LE(solution.evaluation.peak_bytes, limit);
    }
    graph.device.memory_bytes = least - 1;
    const Solution none = solved(graph);
    EXPECT_EQ(none.status, Solution::infeasible);
    EXPECT_NE(none.reason.find(fmt::format("takes {:.0f} ", least)), std::string::npos)
        << none.reason;
  }
}

TEST(Planner, PricesARepeatAsItsRoundsWrittenOut) {
  const TensorShape square = {256, 256};
  const std::string input = tensor("x", square, ", 'role': 'input', 'spec': ['x', null]");
  const std::string weight = ", 'role': 'parameter', 'spec': [null, 'x']";
  std::vector<std::string> tensors = {input};
  std::vector<std::string> operations;
  for (int i = 0; i < 3; ++i) {
    const std::string n = std::to_string(i);
    tensors.insert(tensors.end(), {tensor("w" + n, square, weight),
                                   tensor("h" + n, square, ", 'spec': ['x', null]")});
    const std::string before = i == 0 ? "x" : "h" + std::to_string(i - 1);
    operations.push_back(
        operation("einsum", "bi,io->bo", fmt::format("'{}', 'w{}'", before, n), "h" + n));
  }
  const Graph flat = graph_of(kLine, listed(tensors), listed(operations));
  const Graph rolled = graph_of(kLine, listed({input, tensors[1], tensors[2], tensor("c", square)}),
                                "{'kind': 'repeat', 'times': 3, 'carry': [{'name': 'c', 'first': "
                                "'x', 'next': 'h0'}], 'ops': [" +
                                    operation("einsum", "bi,io->bo", "'c', 'w0'", "h0") + "]}");
  EXPECT_NEAR(solved(rolled).evaluation.seconds, solved(flat).evaluation.seconds, 1e-12);
  EXPECT_EQ(lifetimes_in(rolled)[number_of(rolled, "w0")].copies, 3);
}

TEST(Planner, CountsATensorFromItsMakingToItsLastUse) {
  const Graph graph =
      graph_of("{'axes': ['x'], 'shape': [1]}",
               listed({tensor("a", {1}, ", 'role': 'input'"), tensor("b", {10}), tensor("c", {100}),
                       tensor("d", {1000})}),
               listed({operation("map", "i->j", "'a'", "b"), operation("map", "i->j", "'b'", "c"),
                       operation("map", "i->j", "'c'", "d")}));
  EXPECT_EQ(memory_levels(graph, Choice(4)), (std::vector<double>{4, 44, 444, 4404}));
}

TEST(Planner, GivesTensorsThatAreAlikeOneStrategy) {
  const auto chain = [](const std::string& equation) {
    return graph_of(
        kLine,
        listed({tensor("a", {8, 8}, ", 'role': 'input', 'spec': [null, 'x']"), tensor("b", {8, 8}),
                tensor("c", {8, 8}, ", 'like': 'b'")}),
        listed({operation("map", "ij->ji", "'a'", "b"), operation("map", equation, "'b'", "c")}));
  };
  EXPECT_EQ(specs_of(chain("ij->ji"), {"b"}), specs_of(chain("ij->ji"), {"c"}));
  using test::throws;
  EXPECT_REFUSED(chain("ij->ij"), "ops[1].equation", "not that of \"b\"");
}

TEST(Planner, SplitsAReshapeOnlyWhereNothingMoves) {
  const Graph graph = graph_of(
      kLine, listed({tensor("a", {8, 6, 4}, ", 'role': 'input'"), tensor("b", {4, 12, 2, 2})}),
      "{'kind': 'reshape', 'inputs': ['a'], 'output': 'b'}");
  std::string all;
  for (const Strategy& strategy : graph.operations.back().strategies) {
    all += strategy.arguments[0].text() + strategy.output.text() + "; ";
  }
  EXPECT_EQ(all,
            "(-, -, -)(-, -, -, -); (x, -, -)(x, -, -, -); "
            "(-, -, -) partial(x)(-, -, -, -) partial(x); ");
}

TEST(Planner, TakesCustomStrategiesAndSaysWhyNoneCanRun) {
  const auto custom = [](const std::string& strategies) {
    return graph_of(
        kLine, listed({tensor("a", {8}, ", 'role': 'input'"), tensor("b", {8})}),
        "{'kind': 'custom', 'inputs': ['a'], 'output': 'b', 'strategies': [" + strategies + "]}");
  };
  const std::string of_sum = "{'inputs': [{'spec': [null], 'partial': ['x']}], 'output': [null]}";
  EXPECT_EQ(specs_of(custom(of_sum + ", {'inputs': [['x']], 'output': [null], 'seconds': 1}, "
                                     "{'inputs': [[null]], 'output': ['x'], 'seconds': 2}"),
                     {"a", "b"}),
            "(x)(-)");
  EXPECT_EQ(table_of(custom(of_sum), solved(custom(of_sum))),
            "Infeasible: \"b\" needs \"a\" as a partial sum, which no operation makes it\n");
}

TEST(Planner, TellsSmallCostsApartBesideAHugeOne) {
  std::vector<std::string> strategies = {"{'inputs': [[null]], 'output': [null], 'seconds': 1e9}"};
  for (const int nanoseconds : {3, 1, 2}) {
    strategies.push_back(fmt::format("{{'inputs': [[{0}]], 'output': [{0}], 'seconds': {1}e-9}}",
                                     nanoseconds == 1 ? "'x'" : "null", nanoseconds));
  }
  const Graph graph =
      graph_of(kLine, listed({tensor("a", {8}, ", 'role': 'input'"), tensor("b", {8})}),
               "{'kind': 'custom', 'inputs': ['a'], 'output': 'b', 'strategies': [" +
                   listed(strategies) + "]}");
  EXPECT_DOUBLE_EQ(solved(graph).evaluation.seconds, 1e-9);
}

TEST(Planner, SaysSoWhenTimeRunsOut) {
  const Graph graph = mlp(64, 64, 64);
  EXPECT_EQ(Json::parse(json_of(graph, solved(graph, 0s)), "plan")["status"].text(), "unknown");
}

TEST(Reports, KeepAnyNameAsTextAndAddUp) {
  const std::string name = "a\\u0022\\u001b{}";
  const Graph graph = graph_of(kLine,
                               listed({tensor(name, {64}, ", 'role': 'input', 'spec': ['x']"),
                                       tensor("b", {64}, ", 'spec': [null]")}),
                               operation("map", "i->i", "'" + name + "'", "b", ", 'whole': ['i']"));
  const Solution solution = solved(graph);
  EXPECT_EQ(table_of(graph, solution).find('\x1b'), std::string::npos);
  const Json plan = Json::parse(json_of(graph, solution), "plan");
  EXPECT_EQ(plan["tensors"]["a\"\x1b{}"]["hlo"].text(), "{devices=[4]<=[4]}");
  const Json move = plan["edges"].items(1, 1)[0]["moves"].items(1, 1)[0];
  EXPECT_EQ(move["kind"].text(), "all_gather");
  EXPECT_DOUBLE_EQ(move["seconds"].number(0, 1) + plan["seconds"]["compute"].number(0, 1),
                   plan["seconds"]["total"].number(0, 1));
}

TEST(GraphFiles, MeanTheSameByAKindInCapitals) {
  const std::string tensors =
      listed({tensor("a", {512, 512}, ", 'role': 'input'"), tensor("b", {512, 512})});
  const auto seconds = [&](const char* kind) {
    return solved(graph_of(kLine, tensors, operation(kind, "ij,jk->ik", "'a', 'a'", "b")))
        .evaluation.compute_seconds;
  };
  EXPECT_DOUBLE_EQ(seconds("Einsum"), 2.0 * 512 * 512 * 512 / 4 / 1e11);
}

TEST(GraphFiles, ThatAreWrongAreRefusedByPlaceAndCause) {
  using test::throws;
  const std::string a = tensor("a", {8, 4}, ", 'role': 'input'");
  const std::string b = tensor("b", {8, 4});
  const std::string copy = operation("map", "ij->ij", "'a'", "b");
  const auto with_op = [&](const std::string& text) { return graph_of(kLine, a + "," + b, text); };
  const auto with_b = [&](const TensorShape& shape, const std::string& more,
                          const std::string& ties = "") {
    return graph_of(kLine, a + "," + tensor("b", shape, more), copy, ties);
  };
  EXPECT_REFUSED(with_b({8, 4}, ", 'spec': ['y', null]"), "graph.json: tensors.b.spec",
                 "no axis \"y\"");
  EXPECT_REFUSED(with_b({8, 4}, ", 'spec': ['x']"), "tensors.b.spec", "1 entries");
  EXPECT_REFUSED(with_b({8, 4}, ", 'spec': [[['x']], null]"), "tensors.b.spec[0][0]",
                 "another list");
  EXPECT_REFUSED(with_b({8, 4}, ", 'role': 'weight'"), "tensors.b.role", "parameter");
  EXPECT_REFUSED(with_b({8, 4}, ", 'pin': 1"), "tensors.b", "pin");
  EXPECT_REFUSED(with_b({8, 5}, ""), "ops[0].equation", "j is 5 long in \"b\", but 4");
  EXPECT_REFUSED(with_b({8, 5}, "", "['a', 'b']"), "same_layout[0][1]", "[8,5]");
  EXPECT_REFUSED(with_b({1UL << 40, 1UL << 40}, ""), "tensors.b.shape", "2^52");
  EXPECT_REFUSED(with_op(operation("map", "ij->ij", "'c'", "b")), "ops[0].inputs[0]",
                 "no tensor \"c\"");
  EXPECT_REFUSED(with_op(operation("map", "ij->ij", "'b'", "b")), "ops[0].inputs[0]", "no earlier");
  EXPECT_REFUSED(with_op(copy + "," + copy), "ops[1].output", "made twice");
  EXPECT_REFUSED(with_op(operation("conv", "ij->ij", "'a'", "b")), "ops[0].kind", "einsum");
  EXPECT_REFUSED(with_op(operation("map", "i.->ij", "'a'", "b")), "character 2");
  EXPECT_REFUSED(with_op(operation("map", "ij,ij->ij", "'a'", "b")), "2 inputs");
  EXPECT_REFUSED(with_op(operation("map", "ij->ij", "'a'", "b", ", 'whole': ['k']")), "letter k");
  const std::string repeat = "{'kind': 'repeat', 'times': 2, 'ops': [";
  EXPECT_REFUSED(with_op(repeat + repeat + copy + "]}]}"), "ops[0].ops[0]", "another");
  EXPECT_REFUSED(graph_of(kLine, listed({a, b, tensor("c", {1})}), copy), "tensors.c",
                 "no operation");
  EXPECT_REFUSED(graph_of(kLine,
                          listed({tensor("a", {8, 4}, ", 'role': 'input', 'spec': ['x', null]"),
                                  tensor("b", {8, 4}, ", 'spec': [null, null]")}),
                          copy, "['a', 'b']"),
                 "same_layout", "is tied to");
  EXPECT_REFUSED(graph_of("{'axes': ['x', 'y'], 'shape': [128, 128]}", a, copy), "mesh", "4096");
  EXPECT_REFUSED(
      graph_of("{'axes': ['a','b','c','d','e','f','g','h'], 'shape': [2,2,2,2,2,2,2,2]}", a, copy),
      "tensors.a", "4096 strategies");
}

}  // namespace
}  // namespace ringlet::planner
