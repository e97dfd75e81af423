// Graph files, up to their strategies and memory. Changed bytes seldom leave JSON whole, so the
// input is a list of edits to an example: each puts one of its words or numbers in another's place.
// Sources: base/json.cpp base/names.cpp base/text.cpp sharding/axes.cpp sharding/boxes.cpp
// Sources: sharding/mesh.cpp sharding/sharding.cpp sharding/planner/graph_file.cpp
// Sources: sharding/planner/memory.cpp sharding/planner/operation_file.cpp
// Sources: sharding/planner/strategies.cpp
#include "sharding/planner/graph_file.hpp"

#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>
#include <cctype>

#include "sharding/planner/memory.hpp"
#include "tests/fuzz/no_communicator.hpp"

namespace {

constexpr std::string_view kExample = R"({"version": 1,
"mesh": {"axes": ["x", "y"], "shape": [2, 3], "devices": [5, 4, 3, 2, 1, 0]},
"cluster": {"ranks_per_host": 2}, "device": {"flops": 1e9, "memory_bandwidth": 4503599627370496},
"tensors": {"a": {"shape": [6, 6], "dtype": "f32", "role": "input", "spec": [["y", 0], null]},
  "w": {"shape": [6, 6], "dtype": "bf16", "role": "parameter", "copies": 2},
  "c": {"shape": [6, 6], "dtype": "f32"}, "h": {"shape": [6, 6], "dtype": "f32"},
  "r": {"shape": [2, 3, 6], "dtype": "f32"}, "m": {"shape": [6], "dtype": "f32"},
  "o": {"shape": [], "dtype": "f32", "role": "output"}},
"ops": [{"kind": "repeat", "times": 3, "carry": [{"name": "c", "first": "a", "next": "h"}], "ops": [
    {"kind": "einsum", "equation": "ik,kj->ij", "inputs": ["c", "w"], "output": "h", "linear": true}]},
  {"kind": "reshape", "inputs": ["h"], "output": "r"},
  {"kind": "map", "equation": "ijk->k", "whole": ["j"], "inputs": ["r"], "output": "m"},
  {"kind": "custom", "inputs": ["m"], "output": "o", "strategies": [
    {"inputs": [["x"]], "output": {"spec": [], "partial": "x"}, "seconds": 1}]}],
"same_layout": [["w", "h"], ["a", "w"]]})";

/// Words and numbers at the odd places, and what is between them at the even ones.
std::vector<std::string> pieces_of(std::string_view text) {
  std::vector<std::string> pieces(1);
  bool quoted = false;
  for (const char c : text) {
    const bool in_word = quoted || c == '"' || std::isalnum(c) != 0;
    if (in_word != (pieces.size() % 2 == 0)) pieces.emplace_back();
    pieces.back() += c;
    quoted = quoted != (c == '"');
  }
  return pieces;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ringlet;
  static const std::vector<std::string> original = pieces_of(kExample);
  FuzzedDataProvider input(data, size);
  const auto some_word = [&] {
    return 2 * input.ConsumeIntegralInRange<std::size_t>(0, original.size() / 2 - 1) + 1;
  };
  std::vector<std::string> pieces = original;
  for (int edits = 0; edits < 6 && input.remaining_bytes() > 0; ++edits) {
    std::string& word = pieces[some_word()];
    word = input.ConsumeBool() ? original[some_word()] : input.ConsumeRandomLengthString(16);
  }
  try {
    const std::string text = fmt::format("{}", fmt::join(pieces, ""));
    const planner::Graph graph = planner::read_graph(Json::parse(text, "graph"));
    const auto levels = planner::memory_levels(graph, planner::Choice(graph.operations.size()));
    if (std::ranges::max(levels) <= 0) std::abort();
  } catch (const Error&) {
    if (size == 0) throw;
  }
  return 0;
}
