// What a device holds while each operation runs: the tensors that are alive, and a copy of each
// argument that had to be moved. Inputs and parameters are always alive. Any other tensor lives
// from its making to its last use, and an output to the end.
//
// Unless a tensor's `copies` says otherwise, these count once for each round of a repeat: a
// parameter that the repeat reads, an output that it makes and does not carry, and whatever it
// makes for a later repeat, such as activations for the backward pass.
#pragma once

#include "sharding/planner/graph.hpp"

namespace ringlet::planner {

/// A tensor takes room during the operations from `first` to `last`, if there are any.
struct Lifetime {
  int first = 0;
  int last = 0;
  int copies = 1;  ///< One for each round of a repeat, where they are all kept.
};

/// By tensor.
std::vector<Lifetime> lifetimes_in(const Graph& graph);

/// In bytes, by operation.
std::vector<double> memory_levels(const Graph& graph, const Choice& choice);

}  // namespace ringlet::planner
