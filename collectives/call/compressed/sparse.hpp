// The allreduce under a sparse codec. It selects from the whole tensor, which must have fewer than
// 2^32 values, and ignores the call's `algorithm`. Other collectives select within each tile.
#pragma once

#include "collectives/call/sequence.hpp"
#include "compression/registry.hpp"

namespace ringlet {

/// Ranks with no compressed link between them (by default, a host) form a group. Its lowest rank is
/// its leader.
struct SparseGroups {
  SparseGroups(const Compression& compression, const Topology& topology, int rank);

  std::vector<int> leaders;
  std::vector<int> mine;  ///< This rank's group, with its leader first.
  int number = 0;         ///< The index of this rank's group in `leaders`.
  bool leads;
};

/// Replaces `values` with the sum, to the same bits on all ranks. `dropped` is empty, or is zeros
/// that become what this rank left out. Resume it in the default floating-point mode.
Sequence sparse_sum(const Compression& compression, const SparseGroups& groups,
                    std::span<float> values, std::span<float> dropped, std::uint64_t seed);

}  // namespace ringlet
