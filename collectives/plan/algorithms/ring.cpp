// Rings and chains of p-1 rounds, in which each rank talks only to the ranks before and after it.
// Of a buffer of n bytes, a rank sends n(p-1)/p in reduce-scatter and all-gather, and n in reduce
// and broadcast.
#include "collectives/plan/algorithms/algorithms.hpp"

namespace ringlet {

void ring_reduce_scatter(Plan& plan, const RankGroup& g, const Blocks& x) {
  plan.take(x.in(g.me - 1)).send(g.next());
  for (int hop = 2; hop < g.size; ++hop) plan.take(x.in(g.me - hop)).add(g.prev()).send(g.next());
  plan.take(x.in(g.me)).add(g.prev()).store(x.out(g.me));
  plan.goes_round(g);
}

void ring_all_gather(Plan& plan, const RankGroup& g, const Blocks& x) {
  plan.take(x.in(g.me)).store(x.out(g.me)).send(g.next());
  for (int hop = 1; hop < g.size - 1; ++hop) {
    plan.take(g.prev()).store(x.out(g.me - hop)).send(g.next());
  }
  plan.take(g.prev()).store(x.out(g.me + 1));
  plan.goes_round(g);
}

void ring_reduce(Plan& plan, const RankGroup& g, const Blocks& x) {
  plan.take(x.in(0));
  if (g.me < g.size - 1) plan.add(g.next());
  g.me == 0 ? plan.store(x.out(0)) : plan.send(g.prev());
  plan.goes_round(g);
}

void ring_broadcast(Plan& plan, const RankGroup& g, const Blocks& x) {
  plan.take(g.me == 0 ? Source(x.in(0)) : Source(g.prev())).store(x.out(0));
  if (g.me < g.size - 1) plan.send(g.next());
  plan.goes_round(g);
}

}  // namespace ringlet
