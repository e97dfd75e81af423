// A computation whose layouts are still to be chosen.
#pragma once

#include "sharding/boxes.hpp"

namespace ringlet::planner {

using sharding::Axes;
using sharding::reject;
using sharding::Splits;

struct Device {
  double flops = 0;             ///< Per second.
  double memory_bandwidth = 0;  ///< In bytes per second.
  std::optional<double> memory_bytes;
};

enum class Role : std::uint8_t { intermediate, input, parameter, output };

struct Tensor {
  std::string name;
  TensorShape shape;
  DataType type = DataType::f32;
  Role role = Role::intermediate;
  std::optional<Sharding> pin = {};
  std::optional<int> copies = {};  ///< If the file does not say, it follows from the repeats.
  int producer = -1;               ///< The operation whose strategy decides its layout.
  /// An operation's raw result, which a `settle` then moves to the tensor of the same name.
  bool unsettled = false;
  bool is_settled = false;        ///< It is moved once, for all its uses.
  std::optional<int> until = {};  ///< It is kept at least until that tensor is made.
  std::optional<int> like = {};   ///< It is made by the same strategy as that tensor.
};

/// One way to run an operation.
struct Strategy {
  std::vector<Sharding> arguments;
  Sharding output;
  double seconds = 0;  ///< The computing time of one run.
};

struct Argument {
  int tensor = 0;
  int times = 1;  ///< How often it is fetched.
};

/// The operations from `first` to `last` run `times` times.
struct Repeat {
  int first = 0;
  int last = 0;
  int times = 1;
};

/// Besides the file's kinds there are three that compute nothing. A `source` makes an input or a
/// parameter. A `settle` moves a result to a layout that is pinned, tied or final. A `carry` has
/// two arguments: its value in a repeat's first round, and that in the later ones.
struct Operation {
  std::string kind;
  std::vector<Argument> arguments;
  int output = 0;
  std::vector<Strategy> strategies;
  std::optional<int> repeat = {};
  int times = 1;                 ///< In each round of its repeat.
  std::optional<int> like = {};  ///< An earlier operation, whose strategy it shares.

  bool only_moves() const { return kind == "settle" || kind == "carry"; }
};

struct Graph {
  Mesh mesh;
  Blueprint blueprint = {};
  Device device = {};
  std::vector<Tensor> tensors = {};
  std::vector<Operation> operations = {};  ///< In the order in which they run.
  std::vector<Repeat> repeats = {};
  std::vector<std::pair<int, int>> same_layout = {};
  bool splits_evenly = false;

  int times(const Operation& operation) const {
    return operation.times * (operation.repeat ? repeats[*operation.repeat].times : 1);
  }
};

/// A strategy for each operation.
using Choice = std::vector<int>;

inline const Sharding& layout_of(const Graph& graph, const Choice& choice, int tensor) {
  const int producer = graph.tensors[tensor].producer;
  return graph.operations[producer].strategies[choice[producer]].output;
}

/// The size of the tensor's largest shard.
inline double local_bytes(const Tensor& tensor, const Sharding& layout) {
  return static_cast<double>(sharding::volume(sharding::largest_box(layout, tensor.shape)) *
                             size_of(tensor.type));
}

}  // namespace ringlet::planner
