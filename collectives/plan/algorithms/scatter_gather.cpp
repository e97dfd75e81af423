// The root gives every other rank one block, and they pass the blocks round a ring: p-1 rounds, in
// which no rank sends more than n bytes.
#include "collectives/plan/algorithms/algorithms.hpp"

namespace ringlet {

void scatter_gather_broadcast(Plan& plan, const RankGroup& g, const Blocks& x) {
  const RankGroup others({g.ranks.begin() + 1, g.ranks.end()}, g[g.me].number, g.topology);
  plan.takes_rounds(1, g.level);
  if (g.me == 0) {
    for (int i = 0; i < others.size; ++i) plan.take(x.in(i)).store(x.out(i)).send(others[i]);
    return;
  }
  plan.take(g[0]).store(x.out(others.me));
  if (others.size > 1) ring_all_gather(plan, others, x.reading(Place::output));
}

}  // namespace ringlet
