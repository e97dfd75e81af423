// One round: whole buffers go straight to the ranks that need them, so up to n(p-1) bytes.
// Within a host, one copy in shared memory serves all readers.
#include "collectives/plan/algorithms/algorithms.hpp"

namespace ringlet {

void one_shot_allreduce(Plan& plan, const RankGroup& g, const Blocks& x) {
  plan.take(x.in(0));
  for (int i = 1; i < g.size; ++i) plan.send(g[g.me + i]);
  // Every rank adds in the same order, and so gets the same bits.
  plan.zeros();
  for (int i = 0; i < g.size; ++i) plan.add(i == g.me ? Source(x.in(0)) : Source(g[i]));
  plan.store(x.out(0)).takes_rounds(1, g.level);
}

void one_shot_reduce(Plan& plan, const RankGroup& g, const Blocks& x) {
  plan.take(x.in(0)).takes_rounds(1, g.level);
  if (g.me != 0) return void(plan.send(g[0]));
  for (int i = 1; i < g.size; ++i) plan.add(g[i]);
  plan.store(x.out(0));
}

void one_shot_broadcast(Plan& plan, const RankGroup& g, const Blocks& x) {
  plan.takes_rounds(1, g.level);
  if (g.me != 0) return void(plan.take(g[0]).store(x.out(0)));
  plan.take(x.in(0)).store(x.out(0));
  for (int i = 1; i < g.size; ++i) plan.send(g[i]);
}

}  // namespace ringlet
