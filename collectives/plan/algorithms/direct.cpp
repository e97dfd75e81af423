// One round, n(p-1)/p bytes: each block goes straight to where it belongs. No partial sum travels.
// Ranks start with different peers, so that they do not all wait for one.
#include "collectives/plan/algorithms/algorithms.hpp"

namespace ringlet {

void direct_reduce_scatter(Plan& plan, const RankGroup& g, const Blocks& x) {
  for (int i = 1; i < g.size; ++i) plan.take(x.in(g.me + i)).send(g[g.me + i]);
  plan.take(x.in(g.me));
  for (int i = 1; i < g.size; ++i) plan.add(g[g.me - i]);
  plan.store(x.out(g.me)).takes_rounds(1, g.level);
}

void direct_all_gather(Plan& plan, const RankGroup& g, const Blocks& x) {
  plan.take(x.in(g.me)).store(x.out(g.me));
  for (int i = 1; i < g.size; ++i) plan.send(g[g.me + i]);
  for (int i = 1; i < g.size; ++i) plan.take(g[g.me - i]).store(x.out(g.me - i));
  plan.takes_rounds(1, g.level);
}

void direct_all_to_all(Plan& plan, const RankGroup& g, const Blocks& x) {
  for (int i = 1; i < g.size; ++i) plan.take(x.in(g.me + i)).send(g[g.me + i]);
  plan.take(x.in(g.me)).store(x.out(g.me));
  for (int i = 1; i < g.size; ++i) plan.take(g[g.me - i]).store(x.out(g.me - i));
  plan.takes_rounds(1, g.level);
}

void direct_gather(Plan& plan, const RankGroup& g, const Blocks& x) {
  plan.take(x.in(g.me)).takes_rounds(1, g.level);
  if (g.me != 0) return void(plan.send(g[0]));
  plan.store(x.out(0));
  for (int i = 1; i < g.size; ++i) plan.take(g[i]).store(x.out(i));
}

void direct_scatter(Plan& plan, const RankGroup& g, const Blocks& x) {
  plan.takes_rounds(1, g.level);
  if (g.me != 0) return void(plan.take(g[0]).store(x.out(g.me)));
  for (int i = 1; i < g.size; ++i) plan.take(x.in(i)).send(g[i]);
  plan.take(x.in(0)).store(x.out(0));
}

}  // namespace ringlet
