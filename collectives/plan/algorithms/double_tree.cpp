// Two binary trees, each with half of the data: about 2L rounds, and 2n bytes. The second is the
// first one's mirror image, so a rank is a leaf of at least one and all are equally busy.
#include <bit>

#include "collectives/plan/algorithms/algorithms.hpp"

namespace ringlet {
namespace {

/// Nodes count from 1, and node i has the children 2i and 2i+1.
struct HeapTree {
  Rank rank_of(int node) const { return g[block == 0 ? node - 1 : -node]; }
  int depth() const { return std::bit_width(static_cast<unsigned>(me)) - 1; }

  void reduce(Plan& plan, const Blocks& x) const {
    plan.take(x.in(block));
    for (int child = 2 * me; child <= std::min(2 * me + 1, g.size); ++child)
      plan.add(rank_of(child));
    me == 1 ? plan.store(x.out(block)) : plan.send(rank_of(me / 2));
  }
  void broadcast(Plan& plan, const Blocks& x) const {
    plan.take(me == 1 ? Source(x.out(block)) : Source(rank_of(me / 2))).store(x.out(block));
    for (int child = 2 * me; child <= std::min(2 * me + 1, g.size); ++child)
      plan.send(rank_of(child));
  }

  const RankGroup& g;
  int block;
  int me = block == 0 ? g.me + 1 : g.size - g.me;
};

}  // namespace

// Both trees go up and then down a layer at a time, so two ranks agree on their messages' order.
void double_tree_allreduce(Plan& plan, const RankGroup& g, const Blocks& x) {
  const std::array trees = {HeapTree{g, 0}, HeapTree{g, 1}};
  const int layers = std::bit_width(static_cast<unsigned>(g.size));
  for (int depth = layers - 1; depth >= 0; --depth) {
    for (const HeapTree& tree : trees) {
      if (tree.depth() == depth) tree.reduce(plan, x);
    }
  }
  for (int depth = 0; depth < layers; ++depth) {
    for (const HeapTree& tree : trees) {
      if (tree.depth() == depth) tree.broadcast(plan, x);
    }
  }
  plan.takes_rounds(2 * (layers - 1), g.level);
}

}  // namespace ringlet
