// The building blocks of all plans. Comments count rounds, and bytes sent by a rank, for n bytes on
// p ranks with L = ceil(log2 p). A RankGroup has two ranks or more, and its root is at position 0.
//
// To add an algorithm, write a Stage in this folder and a line in catalog.cpp. The verifier, the
// tests and the cost model find it there.
#pragma once

#include "collectives/plan/plan.hpp"

namespace ringlet {

/// Writes this rank's steps for one collective among the ranks of `g`. Stages with one block a rank
/// give block i to position i; the others work on block 0.
using Stage = void(Plan& plan, const RankGroup& g, const Blocks& x);

Stage one_shot_allreduce, one_shot_reduce, one_shot_broadcast;
Stage direct_reduce_scatter, direct_all_gather, direct_all_to_all, direct_gather, direct_scatter;
Stage ring_reduce_scatter, ring_all_gather, ring_reduce, ring_broadcast;
Stage tree_reduce, tree_broadcast;
Stage circulant_reduce_scatter, circulant_all_gather;
Stage doubling_allreduce, dissemination_allreduce;
Stage double_tree_allreduce;     ///< On blocks 0 and 1.
Stage scatter_gather_broadcast;  ///< On a block for each position but the root's.
Stage fixed_one_shot_allreduce, fixed_reduce_scatter;  ///< On all ranks, in their order.
Stage pairwise_all_to_all, bruck_all_to_all;

/// All ranks in tiers of any depth, as seen by one of them.
struct Hierarchy {
  const Topology& topology;
  Domain all;
  int rank;
  int root;
};

// Block i belongs to rank owners[i], and every rank carries a share. `stage` runs on the top tier
// and wherever hosts meet.
void hierarchical_reduce_scatter(Plan& plan, const Hierarchy& h, std::span<const int> owners,
                                 Stage* stage);
void hierarchical_all_gather(Plan& plan, const Hierarchy& h, std::span<const int> owners,
                             Stage* stage, Place::Area from);
/// Assigns the blocks to owners so that all hosts' links are busy for the same time.
std::vector<int> weighted_owners(const Topology& topology);

/// `top` runs among the leaders of the top tier. Where hosts meet on lower tiers, `up` reduces
/// before it and `down` broadcasts after it. With null for either, that way is left out on all
/// tiers.
void through_leaders(Plan& plan, const Hierarchy& h, Stage* up, Stage* top, Stage* down);

/// In tiers of hosts.
void hierarchical_all_to_all(Plan& plan, const Hierarchy& h);

}  // namespace ringlet
