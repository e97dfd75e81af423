// The sum of tensors under a sparse codec.
#pragma once

#include "collectives/call/sequence.hpp"
#include "compression/registry.hpp"

namespace ringlet {

/// Ranks that no compressed link parts form a group, which its lowest rank leads.
struct SparseGroups {
  SparseGroups(const Compression& compression, const Topology& topology, int rank);

  std::vector<int> leaders;
  std::vector<int> mine;  ///< This rank's group, with its leader first.
  int number = 0;         ///< Of that group.
  bool leads;
};

/// Replaces `values` with the sum, to the same bits on all ranks. `dropped` is empty, or is zeros
/// that become what this rank left out. Resume it in the default floating-point mode.
Sequence sparse_sum(const Compression& compression, const SparseGroups& groups,
                    std::span<float> values, std::span<float> dropped, std::uint64_t seed);

}  // namespace ringlet
