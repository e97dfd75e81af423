// A binomial tree: floor(log2 p) rounds, up to nL bytes, and the fewest messages in all. A
// position's parent is itself without its lowest set bit.
#include <algorithm>
#include <bit>

#include "collectives/plan/algorithms/algorithms.hpp"

namespace ringlet {
namespace {

Rank parent(const RankGroup& g) { return g[g.me & (g.me - 1)]; }

/// From the smallest subtree to the largest.
std::vector<Rank> children(const RankGroup& g) {
  std::vector<Rank> ranks;
  for (int bit = 1; (g.me & bit) == 0 && g.me + bit < g.size; bit *= 2)
    ranks.push_back(g[g.me + bit]);
  return ranks;
}

int depth(const RankGroup& g) {
  return std::countr_zero(std::bit_floor(static_cast<unsigned>(g.size)));
}

}  // namespace

void tree_reduce(Plan& plan, const RankGroup& g, const Blocks& x) {
  plan.take(x.in(0));
  for (const Rank child : children(g)) plan.add(child);
  g.me == 0 ? plan.store(x.out(0)) : plan.send(parent(g));
  plan.takes_rounds(depth(g), g.level);
}

void tree_broadcast(Plan& plan, const RankGroup& g, const Blocks& x) {
  plan.take(g.me == 0 ? Source(x.in(0)) : Source(parent(g))).store(x.out(0));
  std::vector<Rank> below = children(g);
  std::ranges::reverse(below);
  for (const Rank child : below) plan.send(child);
  plan.takes_rounds(depth(g), g.level);
}

}  // namespace ringlet
