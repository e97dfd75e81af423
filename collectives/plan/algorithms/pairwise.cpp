// p rounds, n(p-1)/p bytes. In round k, positions that add up to k swap blocks, so a rank talks to
// one peer at a time and a block has left before it is overwritten.
#include "collectives/plan/algorithms/algorithms.hpp"

namespace ringlet {

void pairwise_all_to_all(Plan& plan, const RankGroup& g, const Blocks& x) {
  for (int round = 0; round < g.size; ++round) {
    const int partner = (round + g.size - g.me) % g.size;
    plan.take(x.in(partner));
    if (partner != g.me) plan.send(g[partner]).take(g[partner]);
    plan.store(x.out(partner));
  }
  plan.takes_rounds(g.size - 1, g.level);
}

}  // namespace ringlet
