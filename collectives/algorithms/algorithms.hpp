// The building blocks of all plans. Comments count rounds, and bytes sent by a rank, for n bytes on
// p ranks with L = ceil(log2 p). A group has two ranks or more, and its root is at position 0.
#pragma once

#include "collectives/plan.hpp"

namespace ringlet {

/// Writes this rank's steps for one collective on a group. Those with one block a rank give
/// position i block i; the others work on block 0.
using Stage = void(Plan& plan, const Group& g, const Blocks& x);

Stage one_shot_allreduce, one_shot_reduce, one_shot_broadcast;
Stage direct_reduce_scatter, direct_all_gather, direct_all_to_all, direct_gather, direct_scatter;
Stage ring_reduce_scatter, ring_all_gather, ring_reduce, ring_broadcast;
Stage tree_reduce, tree_broadcast;
Stage doubling_allreduce;
Stage pairwise_all_to_all;

/// The ranks by host, as seen by one of them. The root leads the first host.
struct Hierarchy {
  Hierarchy(const Topology& topology, int rank, int root);

  const Topology& topology;
  int rank;
  Hosts hosts;
  Group local;
};

// With one block a rank. `between` runs among the hosts, and every rank carries a share.
void hierarchical_reduce_scatter(Plan& plan, const Hierarchy& h, Stage* between);
void hierarchical_all_gather(Plan& plan, const Hierarchy& h, Place::Area from, Stage* between);

// With one block. `between` runs among each host's first ranks.
void leaders_reduce(Plan& plan, const Hierarchy& h, Stage* between);
void leaders_broadcast(Plan& plan, const Hierarchy& h, Stage* between);
void leaders_allreduce(Plan& plan, const Hierarchy& h, Stage* between);

}  // namespace ringlet
